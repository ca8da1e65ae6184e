"""A load's way from receiving to due: its EOF, what blocks it, and what releases it."""

from collections import Counter
from typing import Any

from sqlalchemy import func, select, text, union_all

from stockpost.loads import applying
from stockpost.loads.batches import closed
from stockpost.loads.records import OPEN, Load, load_of_group, loads_where, open_load, save
from stockpost.rules.load_messages import LoadEof
from stockpost.rules.messages import Arrival
from stockpost.rules.postings import Posting
from stockpost.rules.refusals import COMPLETED, DISMISSED, FAILED, QUEUED, REJECTED, Refusal
from stockpost.rules.times import HOUR
from stockpost.store import outcomes
from stockpost.store.journal import Journal
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.loads import loads
from stockpost.store.schema.transactions import UNSETTLED_BATCH, transactions
from stockpost.store.transactions import Transaction, fetch_transactions

BLOCKED = "reprocessable_errors_exist"
# Batches come in any order, so an unreadable one may belong to a load that opens a little later.
_STRAY_REACH = HOUR


def take_eof(journal: Journal, message: LoadEof, arrival: Arrival, wait: int) -> Posting:
    load = open_load(journal, arrival.sender.name, message.group)
    if load.state in OPEN:
        load.eof_seq, load.wait_until = load.eof_seq or arrival.seq, load.wait_until or arrival.seq + wait
        if message.batches is not None or message.rows is not None:
            load.expected_batches, load.expected_rows = message.batches, message.rows
        load.revision += 1
        load.overdue = False
        save(journal, load)
        journal.flush()
        if failed := _failed(unsettled_batches(journal.link, load)):
            raise _blocked(load, failed)
    elif not load.takes_late_batch(arrival.seq):
        raise closed(load)
    return Posting(_eof_result(load))


def after_message(journal: Journal, transaction: Transaction, was_stray: bool = False) -> None:
    """Call this whenever a batch or an EOF has a new outcome, or is dismissed."""
    if transaction.status == REJECTED and transaction.attempts == 1:
        return  # someone who may not send loads cannot open one
    if transaction.document is not None:
        load = open_load(journal, transaction.sender, transaction.document)
        if transaction.status == DISMISSED and transaction.seq == load.eof_seq and load.state in OPEN:
            load.eof_seq = load.wait_until = None
        routine = transaction.status == COMPLETED and transaction.attempts == 1 and load.eof_seq is None
        if load.state in OPEN and not routine:
            review(journal, load)
    if transaction.type == "load.batch" and (transaction.document is None or was_stray):
        for load in loads_where(journal.link, loads.c.state.in_(OPEN), loads.c.sender == transaction.sender):
            review(journal, load)


def review(journal: Journal, load: Load) -> None:
    """Work out an open load's state from its batches and its EOF."""
    journal.flush()
    unsettled = unsettled_batches(journal.link, load)
    dismissed = unsettled[DISMISSED] + unsettled[REJECTED]
    if dismissed != load.dismissed:
        load.dismissed, load.revision = dismissed, load.revision + 1
    load.due_at = None
    if failed := _failed(unsettled):
        load.state, load.reason = "blocked", "batch_failed"
        load.revision += 1
        _block_eof(journal, load, failed)
    elif load.eof_seq is None:
        load.state, load.reason = "receiving", None
    elif unsettled[QUEUED]:
        load.state = "blocked" if load.state == "blocked" else "waiting"  # its outcome brings the next review
    else:
        if load.state == "blocked":
            _release_eofs(journal, load)
        load.state, load.reason = "waiting", None
        decided = load.decided_by or applying.count_verdict(load) in ("met", "counts_exceeded")
        load.due_at = min(journal.now, load.wait_until or 0) if decided else load.wait_until or 0
        if load.due_at <= journal.now and applying.finish_if_small(journal, load):
            return
        journal.due.add("loads")
    save(journal, load)


def unsettled_batches(link: Link, load: Load) -> Counter[str]:
    """By status, the batches that did not complete: the group's own, and the sender's that show no group."""
    batch = transactions.c
    found = select(batch.status).where(text(UNSETTLED_BATCH), batch.sender == load.sender)
    strays = found.where(batch.document.is_(None), batch.seq + 0 > load.seq - _STRAY_REACH)
    both = union_all(found.where(batch.document == load.group_id), strays).subquery()
    return Counter(dict(link.all(select(both.c.status, func.count()).group_by(both.c.status))))


def is_reused_group(journal: Journal, transaction: Transaction) -> bool:
    """Whether a message whose key came from its content is too late to be a redelivery."""
    load = load_of_group(journal.link, transaction.sender, transaction.document or "")
    return load is not None and load.state == "applied" and not load.takes_late_batch(journal.now)


def _failed(unsettled: Counter[str]) -> int:
    return sum(unsettled[status] for status in FAILED)


def _blocked(load: Load, failed: int) -> Refusal:
    return Refusal(
        BLOCKED,
        "Reprocessable errors exist: {failed} of group {group}'s batches failed. "
        "Fix them, and the load goes on by itself.",
        failed=failed,
        group=load.group_id,
        load=load.id,
    )


def _eof_result(load: Load) -> dict[str, Any]:
    return {"load": load.id, "group": load.group_id}


def _current(journal: Journal, seqs: list[int]) -> list[Transaction]:
    """The working set's own copies, so that an answer that is still to be given shows the change."""
    found = fetch_transactions(journal.link, seqs)
    for index, stored in enumerate(found):
        if own := journal.books.keys.get((stored.key or "", stored.sender)):
            own.status = stored.status
            found[index] = own
    return found


def _block_eof(journal: Journal, load: Load, failed: int) -> None:
    for eof in _current(journal, [load.eof_seq or 0]):
        if eof.status == COMPLETED:
            outcomes.refuse(journal, eof, _blocked(load, failed))


def _release_eofs(journal: Journal, load: Load) -> None:
    own = (unindexed(transactions.c.sender) == load.sender, unindexed(transactions.c.document) == load.group_id)
    seqs = journal.link.execute(select(transactions.c.seq).where(transactions.c.code == BLOCKED, *own)).scalars()
    for eof in _current(journal, list(seqs)):
        if eof.status in FAILED:
            journal.remember(eof.seq, "released", QUEUED)
            eof.attempts += 1
            outcomes.complete(journal, eof, _eof_result(load))
