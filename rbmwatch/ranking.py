"""What to visit first: the gravest kind of alert, then what nobody has taken on, then the largest and growing."""

import math

from rbmwatch.events import Alert, Trend
from rbmwatch.views import STATES, AssetStatus

_STEP = 1.25  # sizes count in steps of this ratio, or a live list would never hold still
_LIMIT_SIZE = 3.0  # a fixed limit gives no score; somebody drew that line, so it counts as a gross fault
_WEIGHTS: dict[Trend | None, float] = {"growing": 2.0, "steady": 1.0, None: 1.0, "easing": 0.5}
_NEAR_THRESHOLD = 0.8
_CALM = (math.inf,)


def gravest_first(alert: Alert) -> tuple[float, ...]:
    """A sort key for open alerts."""
    size = (alert.present.score or (_LIMIT_SIZE if alert.kind == "limit" else 1.0)) * _WEIGHTS[alert.trend]
    return (
        2 if alert.is_note else 0 if alert.severity == "warning" else 1,
        alert.acknowledged is not None,
        alert.kind == "stale",
        -math.floor(math.log(min(size, 1e9), _STEP)),
    )


def concerns(asset: AssetStatus) -> list[Alert]:
    """Its open alerts and notes that no silence covers, gravest first."""
    return sorted(asset.audible, key=gravest_first)


def worst_first(asset: AssetStatus) -> tuple[tuple[float, ...], int, int, bool, str]:
    """A sort key for assets. Of two that are otherwise alike, the one with more alerts comes first."""
    keys = [gravest_first(alert) for alert in asset.audible]
    near = asset.state == "normal" and (asset.score or 0.0) >= _NEAR_THRESHOLD
    return min(keys, default=_CALM), -len(keys), STATES.index(asset.state), not near, asset.name
