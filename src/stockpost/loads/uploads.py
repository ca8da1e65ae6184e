"""The record of an upload: its `load.file` transaction, which ends with the file's loads or with its refusal."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, json
from sqlalchemy import select

from stockpost.loads import cancelling
from stockpost.loads.records import OPEN, loads_of_groups
from stockpost.rules.refusals import REJECTED, Refusal
from stockpost.store.journal import Journal
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.loads import loads
from stockpost.store.schema.transactions import transactions
from stockpost.store.transactions import Transaction

MAX_ERRORS = 1000
_COLUMN_OF = {
    "unknown_part": "part",
    "lot_required": "lot",
    "unknown_unit": "unit",
    "too_precise": "quantity",
    "organization_mismatch": "organization",
}


class Outcome(Struct):
    """An upload's result. `loads` is missing until the whole file has been read."""

    upload: str
    loads: list[str] | None = None
    notes: list[str] = []
    errors: list[dict[str, Any]] = []  # the first of the rows that block its loads
    error_count: int = 0

    def add_errors(self, batch: Transaction, columns: dict[str, str]) -> None:
        error = json.decode(batch.error or "")
        # A row with several quantity columns is checked once for each.
        found = {(each["detail"], each.get("row")): each for each in error["errors"] or [error]}
        self.error_count += len(found)
        for each in list(found.values())[: MAX_ERRORS - len(self.errors)]:
            column = columns.get(_COLUMN_OF.get(each["code"], ""))
            self.errors.append(each | {"transaction": batch.id} | ({"column": column} if column else {}))


def finish(journal: Journal, upload: Transaction, outcome: Outcome, groups: list[str]) -> None:
    outcome.loads = [load.id for load in loads_of_groups(journal.link, upload.sender, groups)]
    upload.result = json.encode(outcome).decode()
    journal.change(upload)


def withdraw(journal: Journal, sender: str, groups: list[str], reason: str, states: Iterable[str] = OPEN) -> None:
    for load in loads_of_groups(journal.link, sender, groups):
        if load.state in states:
            cancelling.withdraw(journal, load, sender, reason)


def replace_blocked(journal: Journal, upload: Transaction, digest: str, at_most: int) -> bool:
    """Or the parts that this upload creates would wake an earlier one of the same file, which would apply in its place.

    Returns whether there may be more.
    """
    same = (unindexed(loads.c.file) == digest, unindexed(loads.c.sender) == upload.sender, loads.c.seq < upload.seq)
    earlier = select(loads.c.group_id).where(loads.c.state == "blocked", *same).limit(at_most)
    groups = list(journal.link.execute(earlier).scalars())
    withdraw(journal, upload.sender, groups, "Its file was uploaded again.")
    return len(groups) == at_most


def reject(journal: Journal, upload: Transaction, refusal: Refusal) -> None:
    """Final, because the file is not kept: a corrected one is another upload."""
    error = refusal.as_error()
    upload.status, upload.code, upload.error, upload.result = REJECTED, refusal.code, json.encode(error).decode(), None
    journal.change(upload)
    journal.remember(upload.seq, "refused", REJECTED, code=refusal.code, detail=error["detail"])
    about = {"transaction": upload.id, "message_type": upload.type, "key": upload.key, "status": REJECTED}
    data = about | {"reference": upload.reference or upload.document, "error": error}
    journal.announce("transaction.failed", data, upload.document, upload.seq, partner=upload.sender)


def restored(error: dict[str, Any]) -> Refusal:
    """The refusal that a stored error was made from."""
    facts = {name: value for name, value in error.items() if name not in ("code", "detail", "wording", "errors")}
    refusal = Refusal(error["code"], error["wording"], **facts).about(error.get("document"))
    refusal.errors = [restored(each) for each in error.get("errors", ())]
    return refusal


def recent_key(link: Link, sender: str, document: str, since: int) -> str | None:
    """The key under which this sender last uploaded this file."""
    found = select(transactions.c.key).where(
        transactions.c.document == document, transactions.c.seq > since, unindexed(transactions.c.sender) == sender
    )
    key: str | None = link.value(found.order_by(transactions.c.seq.desc()).limit(1))
    return key
