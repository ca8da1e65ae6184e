"""English and Simplified Chinese: wordings, refusals, and times in the plant's zone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from babel.messages.pofile import read_po

from stockpost.delivery import failures
from stockpost.rules.refusals import REASONS
from stockpost.rules.times import SECOND
from stockpost.web.console.labels import LABELS

CATALOGUE = Path(__file__).with_name("locale") / "zh_Hans.po"
ENGLISH, CHINESE = "en", "zh-Hans"

TITLES = {code: reason.title for code, reason in REASONS.items()} | failures.TITLES
_NAMED_FACTS = ("state", "role")  # their values are our own codes; any other may be a user's text
_WORDED_FACTS = ("what", "problem")


@dataclass(frozen=True)
class Language:
    tag: str
    translations: Mapping[str, str]

    def say(self, wording: str, /, **facts: Any) -> str:
        """Plain text, which the page escapes like any other."""
        translated = self.translations.get(wording, wording)
        return translated.format_map(facts) if facts else translated

    def count(self, one: str, many: str, count: int, /, **facts: Any) -> str:
        return self.say(one if count == 1 else many, count=f"{count:,}", **facts)

    def label(self, code: str | None) -> str:
        return self.say(LABELS[code]) if code in LABELS else code or ""

    def account(self, code: str) -> str:
        """Blocked stock and a blocked load share a code, and in Chinese no word."""
        return self.label("blocked_stock" if code == "blocked" else code)

    def title(self, code: str | None) -> str:
        return self.say(TITLES[code]) if code in TITLES else self.label(code)

    def reason(self, error: Mapping[str, Any]) -> str:
        """A stored refusal in this language. One whose wording has changed since keeps its English."""
        facts = dict(error)
        if self.translations:
            name_of = self.account if error.get("code") == "insufficient_stock" else self.label
            facts |= {name: name_of(str(facts[name])) for name in _NAMED_FACTS if name in facts}
            facts |= {name: self.say(str(facts[name])) for name in _WORDED_FACTS if name in facts}
        try:
            return self.translations[error["wording"]].format_map(facts)
        except KeyError:
            return self.say(error.get("detail") or "")

    def span(self, micros: int) -> str:
        seconds = max(0, micros // SECOND)
        if seconds < 120:
            return self.say("{count} s", count=seconds)
        if seconds < 2 * 3600:
            return self.say("{count} min", count=seconds // 60)
        if seconds < 48 * 3600:
            return self.say("{count} h", count=seconds // 3600)
        return self.say("{count} days", count=seconds // 86_400)


@cache
def language(tag: str) -> Language:
    if tag == ENGLISH:
        return Language(ENGLISH, {})
    with CATALOGUE.open("rb") as file:
        return Language(CHINESE, {str(each.id): str(each.string) for each in read_po(file) if each.id and each.string})


def preferred(chosen: str | None, accepted: str) -> Language:
    """What the person chose, else the browser's first language."""
    return language(CHINESE if (chosen or accepted).lower().startswith("zh") else ENGLISH)
