"""What needs a visit, in order, and what has happened: for the command line, a page, and the weekly message."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from rbmwatch.clock import rfc3339, spoken
from rbmwatch.events import Alert
from rbmwatch.ranking import concerns, worst_first
from rbmwatch.store import Store
from rbmwatch.text import printable
from rbmwatch.views import AssetStatus, alert_json

_DEEDS = {"ack": "acknowledged", "accept": "accepted", "confirm": "confirmed", "undo": "undone"}


class Entry(NamedTuple):
    """One asset in a chapter."""

    asset: AssetStatus
    alerts: list[Alert]
    lines: list[str]

    @property
    def title(self) -> str:
        labels = ", ".join(f"{name}: {value}" for name, value in self.asset.labels.items())
        return f"{self.asset.name} ({labels})" if labels else self.asset.name


class Chapter(NamedTuple):
    key: str
    title: str
    entries: list[Entry]
    ranked: bool = False
    lead: str = ""


class Report:
    """Owns nothing. It is a reading of these assets, and of their alerts since a time."""

    def __init__(
        self, store: Store, assets: Iterable[AssetStatus], now: float, since: float, warnings: Sequence[str] = ()
    ) -> None:
        """`warnings` are about the daemon itself."""
        self.now = now
        self.since = since
        self.warnings = warnings
        ranked = sorted(assets, key=worst_first)
        visits = [self._visit(asset) for asset in ranked if asset.needs_attention]
        notes = [self._visit(asset) for asset in ranked if asset.audible and not asset.needs_attention]
        unwatched = [Entry(asset, [], [why]) for asset in ranked if (why := self._why_unwatched(asset))]
        self.chapters = [
            Chapter("visits", "Visit first", visits, ranked=True),
            Chapter("reviews", "Review at the next visit", notes, ranked=True),
            self._happened(store, ranked),
            Chapter("unwatched", "Not fully watched", unwatched),
        ]
        needy = f"{len(visits) or 'none'} of {_count(len(ranked), 'asset')} {'need' if len(visits) > 1 else 'needs'}"
        self.title = f"rbmwatch: {needy} a visit" if ranked else "rbmwatch: no assets yet"

    def text(self, most: int | None = None) -> str:
        """Short lines, for a phone. With `most`, each chapter has no more assets than that."""
        return "\n".join(map(printable, self._lines(most))).strip()

    def html(self) -> str:
        from jinja2 import Environment, StrictUndefined
        from markupsafe import Markup

        def visible(value: object) -> object:
            return printable(value) if type(value) is str else value

        own = files("rbmwatch")
        templates = Environment(autoescape=True, undefined=StrictUndefined, finalize=visible, trim_blocks=True)
        style = Markup((own / "web/static/base.css").read_text("utf-8"))
        page = templates.from_string((own / "report.html").read_text("utf-8"))
        return page.render(report=self, style=style, start=_minute(self.since), end=_minute(self.now))

    def json(self) -> dict[str, Any]:
        def entry(one: Entry) -> dict[str, Any]:
            alerts = list(map(alert_json, one.alerts))
            return {"asset": one.asset.name, "labels": one.asset.labels, "lines": one.lines, "alerts": alerts}

        about = {"now": rfc3339(int(self.now)), "since": rfc3339(int(self.since)), "warnings": self.warnings}
        return about | {chapter.key: list(map(entry, chapter.entries)) for chapter in self.chapters}

    def _lines(self, most: int | None) -> Iterator[str]:
        yield from self.warnings
        for chapter in self.chapters:
            if chapter.entries or chapter.lead:
                yield from ("", chapter.title.upper(), *filter(None, [chapter.lead]))
            for place, entry in enumerate(chapter.entries[:most], 1):
                yield f"{place}. {entry.title}" if chapter.ranked else f"- {entry.title}"
                yield from (f"   {line}" for line in entry.lines)
            if most is not None and len(chapter.entries) > most:
                yield f"and {len(chapter.entries) - most} more; `rbmwatch report` lists all"

    def _visit(self, asset: AssetStatus) -> Entry:
        alerts = concerns(asset)
        lines = [f"{alert.present.summary} ({_particulars(alert, self.now)})" for alert in alerts]
        return Entry(asset, alerts, _few(lines))

    def _happened(self, store: Store, assets: list[AssetStatus]) -> Chapter:
        """The assets with most closed warnings come first: what keeps coming back also needs a visit."""
        closed: dict[str, list[Alert]] = {asset.name: [] for asset in assets}
        opened, deeds = 0, Counter[str]()
        for alert in store.alerts(since=self.since):
            if alert.asset in closed:
                opened += alert.start >= self.since and alert.severity == "warning"
                deeds.update(_DEEDS[a.name] for a in alert.actions if a.time >= self.since and a.name in _DEEDS)
                if alert.end is not None and alert.end >= self.since:
                    closed[alert.asset].append(alert)
        entries = [self._past(asset, closed[asset.name]) for asset in assets if closed[asset.name]]
        entries.sort(key=lambda e: (-sum(a.severity == "warning" for a in e.alerts), -len(e.alerts), e.asset.name))
        lead = f"{_count(opened, 'warning')} opened, and {_count(sum(map(len, closed.values())), 'alert')} closed."
        if deeds:
            lead += f" Answers: {', '.join(f'{count} {deed}' for deed, count in deeds.items())}."
        return Chapter("happened", f"In the last {spoken(self.now - self.since)}", entries, lead=lead)

    def _past(self, asset: AssetStatus, alerts: list[Alert]) -> Entry:
        alerts = sorted(alerts, key=lambda alert: (alert.severity != "warning", -alert.start))
        return Entry(asset, alerts, _few([f"{alert.summary} ({_particulars(alert, self.now)})" for alert in alerts]))

    def _why_unwatched(self, asset: AssetStatus) -> str:
        if asset.silenced_until:
            left = f"silenced for another {spoken(asset.silenced_until - self.now)}"
            return f"{left}, with {_count(len(asset.alerts), 'open alert')}" if asset.alerts else left
        if asset.state == "stale" and not asset.needs_attention:
            return "has gone quiet in whole or in part, which was accepted"
        return asset.last_training if asset.training_failed else asset.waiting


def _particulars(alert: Alert, now: float) -> str:
    """All of an alert but its summary, in a few words."""
    age = spoken(max(now - alert.start, 0))
    if alert.kind == "notice":
        return f"notice, {age} ago"
    words: list[str | None] = ["note" if alert.is_note else alert.severity]
    if alert.end is None:
        words += [f"score {alert.present.score:.1f}" if alert.present.score else None, alert.trend, f"for {age}"]
    else:
        words += [f"{age} ago", f"lasted {spoken(alert.end - alert.start)}" if alert.end > alert.start else None]
    return ", ".join(filter(None, [*words, *alert.outcome]))


def _few(lines: list[str]) -> list[str]:
    return lines if len(lines) <= 4 else [*lines[:3], f"and {len(lines) - 3} more"]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _minute(time: float) -> str:
    return rfc3339(time)[:16].replace("T", " ")
