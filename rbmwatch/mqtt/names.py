"""An asset's name as part of a topic."""

import hashlib
from collections.abc import Container
from urllib.parse import quote

from rbmwatch.mqtt.hazards import MOST_BYTES, MOST_SLASHES, PUNCTUATION, Hazard


def asset_topic(branch: str, asset: str, avoided: Container[Hazard] = ()) -> str:
    """Percent-encodes what a topic cannot hold, and does without the hazards that this broker refuses.

    >>> asset_topic("rbmwatch/state", "hall 2/pump #1")
    'rbmwatch/state/hall 2/pump %231'
    >>> asset_topic("rbmwatch/state", "a/b/c/d/e/f/g.1", {Hazard.DEPTH, Hazard.PUNCTUATION})
    'rbmwatch/state/a%2Fb%2Fc%2Fd%2Fe%2Ff%2Fg%2E1'
    """
    slashes = asset.count("/")
    too_deep = slashes > 100 or (Hazard.DEPTH in avoided and branch.count("/") + 1 + slashes > MOST_SLASHES)
    barred = "+#%" + ("/" if too_deep else "") + (PUNCTUATION if Hazard.PUNCTUATION in avoided else "")
    name = "".join(_encoded(letter) if letter in barred or not letter.isprintable() else letter for letter in asset)
    topic = f"{branch}/{name}"
    if Hazard.LENGTH in avoided and len(whole := topic.encode()) > MOST_BYTES:
        ending = "~" + hashlib.sha256(whole).hexdigest()[:12]
        return whole[: MOST_BYTES - len(ending)].decode(errors="ignore") + ending
    return topic


def _encoded(letter: str) -> str:
    return "%2E" if letter == "." else quote(letter, "", errors="replace")
