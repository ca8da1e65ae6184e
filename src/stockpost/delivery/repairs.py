"""Retrying and dismissing deliveries. The caller has checked the right to."""

from collections.abc import Sequence
from datetime import date

from stockpost.rules.refusals import DISMISSED, QUEUED
from stockpost.rules.senders import Sender
from stockpost.store.journal import Journal
from stockpost.store.schema.transactions import transactions
from stockpost.store.transactions import Transaction


def retry(
    journal: Journal,
    who: Sender,
    rows: Sequence[Transaction],
    note: str | None,
    posting_date: date | None = None,
    resend: bool = False,
) -> None:
    journal.link.update(transactions, ("status", "due_at"), [(row.seq, QUEUED, journal.now) for row in rows])
    for row in rows:
        journal.remember(row.seq, "retried", QUEUED, who.name, note=note)
    journal.due.add("deliveries")


def dismiss(journal: Journal, who: Sender, rows: Sequence[Transaction], reason: str, booked_at: int | None) -> None:
    changes = [(row.seq, DISMISSED, None, booked_at or journal.now) for row in rows]
    journal.link.update(transactions, ("status", "due_at", "booked_at"), changes)
    for row in rows:
        journal.remember(row.seq, "dismissed", DISMISSED, who.name, reason=reason)
