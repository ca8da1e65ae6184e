"""Which load rules a position: the applied one with the latest picture that lists it or is complete for it."""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec import json

from stockpost.loads.records import Key, Load, loads_where
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.loads import load_rows, loads

ROW_KEY = ("load_seq", "part", "lot", "state")


def applied_since(link: Link, warehouse: str | None, as_of: int) -> list[Load]:
    """Newest picture first."""
    found = loads_where(
        link, loads.c.warehouse == warehouse, loads.c.as_of >= as_of, unindexed(loads.c.state) == "applied"
    )
    return sorted(found, key=lambda load: load.rank, reverse=True)


def newer_than(link: Link, load: Load) -> list[Load]:
    return [other for other in applied_since(link, load.warehouse, load.pictured_at) if other.rank > load.rank]


def pictured(link: Link, load: Load, keys: Iterable[Key]) -> dict[Key, int]:
    totals: Counter[Key] = Counter()
    rows = link.fetch(load_rows, ROW_KEY, [(load.seq, *key) for key in keys], (*ROW_KEY[1:], "quantity"))
    for part, lot, state, quantity in json.decode(rows):
        totals[part, lot, state] += quantity
    return dict(totals)


def covered(link: Link, load: Load, keys: Collection[Key]) -> set[Key]:
    wholly = {key for key in keys if load.covers_all(key[2])}
    rest = [key for key in keys if key not in wholly]
    return wholly.union(pictured(link, load, rest)) if rest else wholly


def left_by(link: Link, newer: Iterable[Load], keys: Iterable[Key]) -> set[Key]:
    """Those of the keys that no newer load rules."""
    left = set(keys)
    for load in newer:
        left -= covered(link, load, left)
    return left
