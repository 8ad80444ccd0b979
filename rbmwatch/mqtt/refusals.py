"""Learning what a broker will not take, from the messages at which it hangs up."""

import time
from collections import Counter

from rbmwatch.clock import MINUTE
from rbmwatch.mqtt.hazards import Hazard
from rbmwatch.mqtt.ledger import Request

_FIRST_REST = 30.0
_LONGEST_REST = 15 * MINUTE


def rest(offences: int) -> float:
    """How long to leave alone what has ended so many connections."""
    return min(_FIRST_REST * 2.0 ** min(offences - 1, 10), _LONGEST_REST)


class Refusals:
    """Owns the hazards that are avoided, and the topics and kinds of message that are left alone for a while."""

    def __init__(self) -> None:
        self.avoided: set[Hazard] = set()
        self.wary = False  # nothing was taken since the last refusal, so this user may only be allowed to read
        self._ever_taken = False
        self._harmless: set[Hazard] = set()
        self._guesses: dict[Hazard, str] = {}  # avoided, each with the kind whose next message will test it
        self._streaks: dict[str, set[Request]] = {}  # for each kind, what was refused since one was last taken
        self._singled_out: set[Request] = set()  # refused, though others of their kind were taken
        self._offences: Counter[Request | str] = Counter()
        self._until: dict[Request | str, float] = {}

    def bars(self, request: Request) -> bool:
        return time.monotonic() < max(self._until.get(request, 0.0), self._until.get(request.kind, 0.0))

    def taken(self, request: Request, found: tuple[Hazard, ...]) -> None:
        self.wary = False
        self._ever_taken = True
        self._harmless.update(found)
        self._singled_out |= self._streaks.pop(request.kind, set())
        self._singled_out.discard(request)
        self._offences.pop(request.kind, None)
        self._guesses = {hazard: kind for hazard, kind in self._guesses.items() if kind != request.kind}

    def avoid(self, request: Request, found: tuple[Hazard, ...]) -> Hazard | None:
        """Do without one more hazard of a refused message, if it has any that is not known to be harmless."""
        hazard = next((one for one in found if one not in self._harmless and one not in self.avoided), None)
        if hazard:
            self.avoided.add(hazard)
            self._guesses[hazard] = request.kind
        return hazard

    def bar(self, request: Request) -> None:
        """It is refused in every form, so the cause is an access list and the guesses were wrong."""
        self.avoided -= self._guesses.keys()
        self._harmless |= self._guesses.keys() & {Hazard.RETAIN}  # or each kind would cost a connection to try it
        self._guesses.clear()
        self.wary = True
        # The topic rests longer than its kind, so that another topic has the next turn.
        self._rest(request, 2)
        if request not in self._singled_out:
            streak = self._streaks.setdefault(request.kind, set())
            streak.add(request)
            if len(streak) > 1 or not self._ever_taken:
                self._rest(request.kind, 1)

    def forgive(self) -> None:
        self._until.clear()
        self._offences.clear()

    def _rest(self, key: Request | str, times: int) -> None:
        self._offences[key] += 1
        self._until[key] = time.monotonic() + times * rest(self._offences[key])
