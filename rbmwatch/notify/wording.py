"""What a message says to people. It is all plain text here; markup.py fits it to a service."""

from collections.abc import Callable, Iterator
from datetime import datetime, tzinfo
from enum import Enum
from typing import Literal, NamedTuple

from rbmwatch.events import Alert, Resolution
from rbmwatch.notify.news import Change, Digest, News, Reminder
from rbmwatch.text import listed

_ENDINGS: dict[Resolution | None, str] = {
    None: "back to normal",
    "recovered": "back to normal",
    "accepted": "accepted as normal",
    "learned": "learned as a lasting change",
    "superseded": "goes on as another alert",
    "stopped": "the machine is off",
    "removed": "no longer watched",
}
_FEW = 3  # so many quiet assets are still told of one by one


class Paragraph(NamedTuple):
    lines: list[str]
    link: str | None = None
    label: str = "Open the status page"


class Draft(NamedTuple):
    title: str
    tone: Literal["warning", "info", "success"]
    paragraphs: list[Paragraph]


class Heading(Enum):
    """The parts of a message in their order, each with its title for one alert and its words for a count."""

    WARNING = "Warning", "new warning{s}"
    QUIET = "Gone quiet", "asset{s} gone quiet"
    REMINDER = "Still open", "warning{s} still open"
    NOTE = "Note", "note{s}"
    CLOSED = "Closed", "alert{s} closed"
    TEST = "Test", "test{s}"

    @classmethod
    def of(cls, news: Change | Reminder) -> "Heading":
        alert = news.alert
        if isinstance(news, Reminder):
            return cls.REMINDER
        if alert.kind == "test":
            return cls.TEST
        if alert.end is not None:
            return cls.CLOSED
        if alert.kind == "stale" and alert.sensor is None:
            return cls.QUIET
        return cls.WARNING if alert.severity == "warning" else cls.NOTE

    def counted(self, count: int) -> str:
        return f"{count} " + self.value[1].format(s="" if count == 1 else "s")


class Detail(NamedTuple):
    """How many alerts under each heading get a paragraph, then a line, and then only their asset's name."""

    paragraphs: int
    lines: int
    names: int


_DETAILS = [
    Detail(10, 50, 500),
    Detail(3, 20, 200),
    Detail(3, 0, 200),
    Detail(1, 0, 100),
    Detail(1, 0, 20),
    Detail(0, 0, 5),
    Detail(0, 0, 0),
]


class Wording(NamedTuple):
    zone: tzinfo
    page: str | None
    link: Callable[[Alert], str | None]

    def drafts(self, batch: list[News]) -> Iterator[Draft]:
        """One message about all of it, in ever shorter forms."""
        digests = [news for news in batch if isinstance(news, Digest)]
        parts = _parts([news for news in batch if not isinstance(news, Digest)])
        title = _title(parts) if parts else digests[-1].title
        tone: Literal["warning", "info", "success"] = "success" if [*parts] == [Heading.CLOSED] else "info"
        if any(alert.severity == "warning" and alert.end is None for alerts in parts.values() for alert in alerts):
            tone = "warning"
        alone = sum(map(len, parts.values())) == 1
        for step, detail in enumerate(_DETAILS):
            paragraphs = []
            for heading, alerts in parts.items():
                paragraphs += [self._entry(heading, alerts[0])] if alone else self._part(heading, alerts, detail)
            for digest in digests:
                paragraphs += [Paragraph([digest.title])] if len(batch) > 1 else []
                paragraphs.append(_shortened(digest, 200 >> step))
            if self.page and not (paragraphs[-1].link or all(paragraph.link for paragraph in paragraphs)):
                paragraphs.append(Paragraph([], self.page))
            yield Draft(title, tone, paragraphs)

    def _part(self, heading: Heading, alerts: list[Alert], detail: Detail) -> list[Paragraph]:
        if len(alerts) > _FEW and heading is Heading.QUIET:
            since = self._time(min(alert.start for alert in alerts))
            return [Paragraph([f"{heading.counted(len(alerts))}, since {since}", *_names(alerts, detail.names)])]
        paragraphs = [self._entry(heading, alert) for alert in alerts[: detail.paragraphs]]
        if rest := alerts[detail.paragraphs :]:
            lines = [f"And {len(rest)} more" if paragraphs else heading.counted(len(rest))]
            lines += [_headline(heading, alert) for alert in rest[: detail.lines]]
            paragraphs.append(Paragraph(lines + _names(rest[detail.lines :], detail.names)))
        return paragraphs

    def _entry(self, heading: Heading, alert: Alert) -> Paragraph:
        start = self._time(alert.start)
        if alert.end is not None:
            span = f"From {start} to {self._time(alert.end)}"
        elif heading is Heading.REMINDER:
            span = f"Open since {start}, and nobody has acknowledged it"
        elif heading is Heading.NOTE:
            span = f"A note, since {start}"
        else:
            span = f"Since {start}"
        facts = [span, *(f"{key} {value}" for key, value in alert.labels.items()), f"alert {alert.id}"]
        return Paragraph([_headline(heading, alert), "; ".join(facts)], self.link(alert), "Open this alert")

    def _time(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, self.zone):%Y-%m-%d %H:%M %Z}"


def _parts(batch: list[Change | Reminder]) -> dict[Heading, list[Alert]]:
    """Of several reminders of one alert only the last counts, and none once it has closed."""
    parts: dict[Heading, dict[str, Alert]] = {heading: {} for heading in Heading}
    for news in batch:
        parts[Heading.REMINDER].pop(news.alert.id, None)
        parts[Heading.of(news)][news.alert.id] = news.alert
    return {heading: list(alerts.values()) for heading, alerts in parts.items() if alerts}


def _title(parts: dict[Heading, list[Alert]]) -> str:
    (heading, (first, *others)), *other_parts = parts.items()
    if not others and not other_parts:
        return f"{heading.value[0]}: " + ", ".join(filter(None, [first.asset, first.sensor]))
    counts = ", ".join(heading.counted(len(alerts)) for heading, alerts in parts.items())
    assets = {alert.asset for alerts in parts.values() for alert in alerts}
    return f"{first.asset}: {counts}" if len(assets) == 1 else counts


def _headline(heading: Heading, alert: Alert) -> str:
    if heading is Heading.CLOSED:
        return f"{alert.asset}: {_ENDINGS[alert.resolution]}. Was: {alert.summary}"
    return f"{alert.asset}: {alert.present.summary}"


def _names(alerts: list[Alert], most: int) -> list[str]:
    """A line, or none."""
    return [listed(dict.fromkeys(alert.asset for alert in alerts), most)] if alerts and most else []


def _shortened(digest: Digest, most: int) -> Paragraph:
    lines = digest.text.splitlines()
    more = [f"{len(lines) - most} more lines are in `rbmwatch report`"] if len(lines) > most else []
    return Paragraph(lines[:most] + more)
