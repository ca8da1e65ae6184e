"""The level that a picture gives one position. Every way of applying a load comes through here."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from stockpost.loads.news import News
from stockpost.loads.records import Key
from stockpost.rules.quantities import LIMIT

NOTES = ("in_doubt", "negative", "too_large")
_MOST_OUTCOMES = 4096


class Difference(Struct, array_like=True, gc=False):
    comparison: int
    part: str
    lot: str
    state: str
    book: int
    picture: int | None
    newer: int
    level: int
    size: int
    note: str | None

    @property
    def key(self) -> Key:
        return self.part, self.lot, self.state

    def worth_showing(self) -> bool:
        return bool(self.size or self.newer or self.note)


def reckon(comparison: int, key: Key, book: int, picture: int | None, news: News | None) -> Difference:
    level, newer, note = picture or 0, 0, None
    if news:
        newer = news.newer + (_nearest(news.doubts, book - level - news.newer) if news.doubts else 0)
        level, note = level + newer, "in_doubt" if news.doubts else None
    if level < 0:
        level, note = 0, "negative"
    elif level >= LIMIT:
        level, note = book, "too_large"
    return Difference(comparison, *key, book, picture, newer, level, abs(level - book), note)


def tally(differences: Iterable[Difference]) -> Counter[str]:
    counts: Counter[str] = Counter()
    changed = zeroed = unlisted = 0
    for difference in differences:
        if difference.size:
            changed += 1
            zeroed += not difference.level
            unlisted += difference.picture is None
        if difference.note:
            counts[difference.note] += 1
    counts.update(changed=changed, zeroed=zeroed, unlisted=unlisted)
    return counts


def _nearest(doubts: list[int], wanted: int) -> int:
    """Of the totals that some of these movements make, the closest to `wanted`."""
    totals = {0}
    for quantity in doubts:
        totals |= {total + quantity for total in totals}
        if len(totals) > _MOST_OUTCOMES:
            # So many outcomes lie close together, and any value between the extremes will do.
            return min(max(wanted, sum(q for q in doubts if q < 0)), sum(q for q in doubts if q > 0))
    return min(totals, key=lambda total: (abs(total - wanted), total))
