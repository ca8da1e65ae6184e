"""Failed transactions, counted by cause."""

from typing import Any

from sqlalchemy import func, literal, select, text, union_all

from stockpost.reading.listing import Filters, Item, Listing, Page, paged
from stockpost.reading.transactions import ROLES, visible_to
from stockpost.rules.refusals import FAILED
from stockpost.rules.senders import Sender
from stockpost.rules.times import to_datetime
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.transactions import UNFINISHED, causes, transactions


def _failures(link: Link, who: Sender, filters: Filters) -> Page:
    row, visible = transactions.c, visible_to(who)
    inbound = select(
        causes.c.code,
        causes.c.value,
        literal("inbound").label("direction"),
        func.count().label("total"),
        func.count(causes.c.awaits).label("waking"),
        func.min(causes.c.transaction_seq).label("oldest"),
    )
    if visible:
        inbound = inbound.where(select(row.seq).where(row.seq == causes.c.transaction_seq, *visible).exists())
    outbound = select(row.code, row.endpoint, literal("outbound"), func.count(), literal(0), func.min(row.seq))
    outbound = outbound.where(text(UNFINISHED), row.status.in_(FAILED), unindexed(row.endpoint).is_not(None), *visible)
    both = union_all(
        inbound.group_by(causes.c.code, causes.c.value), outbound.group_by(row.code, row.endpoint)
    ).subquery()
    rows, cursor = paged(link, select(both), [both.c.total, both.c.code, both.c.value], filters, descending=True)
    return Page([_show(row) for row in rows], cursor)


def _show(row: Any) -> Item:
    inbound = row.direction == "inbound"
    return {
        "code": row.code,
        "value": (row.value or None) if inbound else None,
        "endpoint": None if inbound else row.value,
        "direction": row.direction,
        "count": row.total,
        "waking": row.waking,
        "oldest_at": to_datetime(row.oldest),
    }


_COLUMNS = ("code", "value", "endpoint", "direction", "count", "waking", "oldest_at")
FAILURES = Listing(
    "failures", "Failed transactions by code and missing value, most first", ROLES, Filters, _failures, _COLUMNS
)
