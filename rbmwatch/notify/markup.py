"""A draft in the format that a service reads. Names come from the broker, and must stay text in each of them."""

import html
import re
from collections.abc import Callable
from typing import NamedTuple

from rbmwatch.notify.wording import Draft
from rbmwatch.text import printable

# Even in plain text, chats read @everyone as a mention and [words](url) as a link, and mail readers decode =?UTF-8?...
_LIVE = re.compile(r"(?<![^\W_])@(?=\S)|\](?=\()|=(?=\?)")
_MARKDOWN = re.compile(r"[\\`*\[\]<>{}~|#&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)](?= |$))")


def inert(text: str) -> str:
    """One line, with a zero-width space wherever it could be more than text.

    >>> inert("@all pump@2")
    '@\\u200ball pump@2'
    """
    return _LIVE.sub("\\g<0>\u200b", printable(text))


def _markdown(text: str) -> str:
    r"""Escapes no more than it must, since some apps show a needless backslash.

    >>> print(_markdown("P1_FLOW is *24.1*"))
    P1_FLOW is \*24.1\*
    """
    return _NUMBERED.sub(r"\1\\\2", _MARKDOWN.sub(r"\\\g<0>", text.strip()))


class Markup(NamedTuple):
    escape: Callable[[str], str]
    bold: str
    link: str
    line_break: str
    paragraph_break: str

    def body(self, draft: Draft, titled: bool) -> str:
        """With `titled`, it begins with the title."""
        paragraphs = [self.bold.format(self.escape(inert(draft.title)))] if titled else []
        for paragraph in draft.paragraphs:
            lines = [self.escape(inert(line)) for line in paragraph.lines]
            if paragraph.link:
                lines.append(self.link.format(url=paragraph.link, label=paragraph.label))
            paragraphs.append(self.line_break.join(lines))
        return self.paragraph_break.join(paragraphs)


MARKUPS = {
    "text": Markup(str, "{}", "{url}", "\n", "\n\n"),
    "markdown": Markup(_markdown, "**{}**", "[{label}]({url})", "\n\n", "\n\n"),
    "html": Markup(html.escape, "<b>{}</b>", '<a href="{url}">{label}</a>', "<br>", "<br><br>"),
}
