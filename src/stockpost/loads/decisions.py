"""A person's decision on a load."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import delete, exists, select

from stockpost.loads import progress
from stockpost.loads.cancelling import withdraw
from stockpost.loads.comparing import effective_scope
from stockpost.loads.records import OPEN, Load, find_load
from stockpost.rules.load_messages import Scope
from stockpost.rules.messages import Text
from stockpost.rules.refusals import Refusal
from stockpost.rules.senders import MANAGERS, Sender
from stockpost.store.journal import Journal
from stockpost.store.schema.loads import load_rows


class Approval(Struct, forbid_unknown_fields=True):
    scope: Scope | None = None
    repeats: Literal["sum", "last"] | None = None
    note: Text | None = None


def approve(journal: Journal, who: Sender, id: str, approval: Approval) -> Load:
    who.require_role(MANAGERS, "load approval")
    load = _find(journal, id)
    if load.state != "held" or not load.batches:
        raise Refusal(
            "change_not_allowed",
            "Only a held load that has batches can be approved. This one is {state}.",
            state=load.state,
        )
    load.repeats = load.repeats or approval.repeats
    if load.repeats is None and load.counts.get("has_repeats"):
        raise Refusal(
            "invalid_request", "A position is listed twice. Say `repeats`: `sum` adds them, `last` keeps the last."
        )
    scope = approval.scope or effective_scope(journal.link, load)
    if scope is None and load.counts.get("unlisted"):
        raise Refusal("invalid_request", "Say whether the load's `scope` is `complete` or `partial`.")
    if load.dismissed and approval.scope == "complete":
        raise Refusal("change_not_allowed", "A batch was dismissed, so the load can only be partial.")
    if load.repeats == "last":
        _keep_last(journal, load)
    load.scope, load.decided_by, load.note = scope, who.name, approval.note
    load.revision += 1
    detail = f"Held as {load.reason}; approved as {scope or 'partial'}. {approval.note or ''}".strip()
    journal.audit("load_approved", who.name, detail, document=load.group_id)
    progress.review(journal, load)
    return load


def cancel(journal: Journal, who: Sender, id: str, reason: str | None = None) -> Load:
    """A partner may withdraw its own load."""
    load = _find(journal, id)
    if who.name != load.sender:
        who.require_role(MANAGERS, "load cancellation")
    if load.state not in OPEN:
        raise Refusal("change_not_allowed", "The load is {state} already.", state=load.state)
    withdraw(journal, load, who.name, reason)
    journal.audit("load_cancelled", who.name, reason or "", document=load.group_id)
    return load


def _find(journal: Journal, id: str) -> Load:
    load = find_load(journal.link, id)
    if load is None:
        raise Refusal("not_found", "There is no such load.")
    return load


def _keep_last(journal: Journal, load: Load) -> None:
    row, later = load_rows.c, load_rows.alias("later").c
    same = [later[name] == row[name] for name in ("load_seq", "part", "lot", "state")]
    journal.link.expect_large_sets()
    overtaken = exists(select(later.batch).where(*same, later.batch > row.batch).correlate(load_rows).offset(0))
    journal.link.execute(delete(load_rows).where(row.load_seq == load.seq, overtaken))
