"""The ledger entries that a picture does not hold, or may not."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, case, func, select, text, union_all

from stockpost.loads.partners import settings_of
from stockpost.loads.records import Key, Load
from stockpost.rules.registry import MOVEMENT_EVENTS
from stockpost.rules.times import SECOND
from stockpost.store.link import Link
from stockpost.store.outbox import REVERSED_UNSENT
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.deliveries import endpoints
from stockpost.store.schema.stock import MOVED_STOCK, ledger
from stockpost.store.schema.transactions import transactions

PICTURED, IN_DOUBT, NEWER = range(3)
_FEW_PARTS = 500


class News(Struct):
    newer: int = 0
    doubts: list[int] = []


def read_news(link: Link, load: Load, parts: Collection[str] | None = None) -> dict[Key, News]:
    """Two index ranges hold them all: entries since the picture, and deliveries that were unbooked then."""
    sure_until = _sure_until(link, load)
    entries = _judged(load, sure_until)
    if parts is not None and len(parts) <= _FEW_PARTS:
        entries = entries.where(unindexed(ledger.c.part).in_(parts))
    found = [
        entries.where(text(MOVED_STOCK), ledger.c.warehouse == load.warehouse, ledger.c.occurred_at > load.pictured_at)
    ]
    if targets := link.execute(select(endpoints.c.id).where(endpoints.c.partner == load.partner)).scalars().all():
        parents = select(transactions.c.parent).where(transactions.c.endpoint.in_(targets))
        unbooked = union_all(
            parents.where(transactions.c.booked_at.is_(None)), parents.where(transactions.c.booked_at > sure_until)
        )
        found.append(
            _here(entries, load).where(ledger.c.transaction_seq.in_(unbooked), ledger.c.occurred_at <= load.pictured_at)
        )
    return _add_up(link, union_all(*found), defaultdict(News))


def add_news_since(link: Link, load: Load, ledger_seq: int, news: dict[Key, News]) -> dict[Key, News]:
    entries = _here(_judged(load, _sure_until(link, load)), load).where(ledger.c.seq > ledger_seq)
    return _add_up(link, entries, defaultdict(News, news))


def _sure_until(link: Link, load: Load) -> int:
    """A picture with no stated time may have been taken a while before it was sent."""
    return load.pictured_at - (0 if load.as_of_stated else settings_of(link, load.partner).picture_lag * SECOND)


def _here(entries: Select[Any], load: Load) -> Select[Any]:
    return entries.where(unindexed(ledger.c.warehouse) == load.warehouse, ledger.c.load_seq.is_(None))


def _judged(load: Load, sure_until: int) -> Select[Any]:
    delivery = transactions.alias("delivery").c
    as_of = load.pictured_at
    by_booking: ColumnElement[int] = case(
        (delivery.booked_at <= sure_until, PICTURED),
        (delivery.booked_at <= as_of, case((unindexed(delivery.code) == REVERSED_UNSENT, PICTURED), else_=IN_DOUBT)),
        (delivery.doubt_since <= as_of, IN_DOUBT),
        else_=NEWER,
    )
    delivered = select(func.max(by_booking)).where(
        delivery.parent == ledger.c.transaction_seq,
        ledger.c.sender != load.partner,
        unindexed(delivery.sender) == load.partner,
        unindexed(delivery.type).in_(MOVEMENT_EVENTS),
        delivery.portion.is_(None) | (delivery.portion == ledger.c.line),
    )
    verdict = func.coalesce(delivered.scalar_subquery(), case((ledger.c.occurred_at <= as_of, PICTURED), else_=NEWER))
    entry = ledger.c
    return select(entry.part, entry.lot, entry.account, entry.quantity, entry.transaction_seq, verdict.label("verdict"))


def _add_up(link: Link, entries: Any, news: defaultdict[Key, News]) -> dict[Key, News]:
    judged = (
        entries.cte("judged").prefix_with("MATERIALIZED").c
    )  # or each mention of the verdict would work it out again
    # A movement in doubt is in the picture whole or not at all, so each is kept apart.
    doubtful = case((judged.verdict == IN_DOUBT, judged.transaction_seq)).label("doubtful")
    position = (judged.part, judged.lot, judged.account)
    query = select(*position, doubtful, func.sum(judged.quantity)).where(judged.verdict != PICTURED)
    for part, lot, state, doubt, quantity in link.all(query.group_by(*position, text("doubtful"))):
        if doubt is None:
            news[part, lot, state].newer += int(quantity)
        else:
            news[part, lot, state].doubts.append(int(quantity))
    return dict(news)
