"""What became of completions' deliveries: `none`, `pending`, `completed`, `unknown` or `failed`."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, case, func, select

from stockpost.rules.completions import EVENT
from stockpost.rules.refusals import FAILED, QUEUED, SENDING
from stockpost.store.link import Link
from stockpost.store.outbox import REVERSED_UNSENT
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.transactions import transactions

_WORST_LAST = ("none", "completed", "pending", "unknown", "failed")


def write_backs_of_orders(link: Link, numbers: Sequence[str]) -> dict[str, str]:
    return _worst(link, transactions.c.document, numbers)


def write_backs_of_completions(link: Link, seqs: Sequence[int]) -> dict[int, str]:
    return _worst(link, transactions.c.parent, seqs)


def _worst(link: Link, by: Column[Any], keys: Sequence[Any]) -> dict[Any, str]:
    row = transactions.c
    rank = case(
        (row.status.in_(FAILED), 4), (row.status.in_([QUEUED, SENDING]), 2), (row.code == REVERSED_UNSENT, 0), else_=1
    )
    query = select(by, func.max(rank)).where(by.in_(keys), unindexed(row.type) == EVENT).group_by(by)
    return {key: _WORST_LAST[worst] for key, worst in link.all(query)}
