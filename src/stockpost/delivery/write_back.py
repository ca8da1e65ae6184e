"""What became of completions' deliveries: `none`, `pending`, `completed`, `unknown` or `failed`. The worst counts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Column, ColumnElement, case, func, select

from stockpost.delivery.failures import BILL_UNKNOWN, BOOKED_BY_HAND
from stockpost.rules import completions, reversals
from stockpost.rules.refusals import COMPLETED, DISMISSED, FAILED
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.transactions import transactions

_WORST_LAST = ("none", "completed", "pending", "unknown", "failed")

_row = transactions.c
_RANK = case(
    (_row.status == COMPLETED, 1),
    # Dismissing says that the partner has it only if it says when.
    (_row.status == DISMISSED, case((_row.code == BOOKED_BY_HAND, 1), else_=0)),
    (_row.code == BILL_UNKNOWN, 3),
    (_row.status.in_(FAILED), 4),
    else_=2,
)
_COMPLETION = unindexed(_row.type) == completions.EVENT
# Until the partner has heard of a reversal, it holds goods that the order no longer does.
_OPEN_REVERSAL = (unindexed(_row.type) == reversals.EVENT) & unindexed(_row.workshop).is_not(None) & (_RANK > 1)


def write_backs_of_orders(link: Link, numbers: Sequence[str]) -> dict[str, str]:
    return _worst(link, _row.document, numbers, _COMPLETION | _OPEN_REVERSAL)


def write_backs_of_completions(link: Link, seqs: Sequence[int]) -> dict[int, str]:
    return _worst(link, _row.parent, seqs, _COMPLETION)


def _worst(link: Link, by: Column[Any], keys: Sequence[Any], counted: ColumnElement[bool]) -> dict[Any, str]:
    outbound = unindexed(_row.endpoint).is_not(None)
    query = select(by, func.max(_RANK)).where(by.in_(keys), outbound, counted).group_by(by)
    return {key: _WORST_LAST[worst] for key, worst in link.all(query)}
