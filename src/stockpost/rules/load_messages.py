"""The messages of a load. Their rules work on sets of rows, and live in `stockpost.loads`."""

from typing import ClassVar, Literal

from msgspec import Raw, Struct

from stockpost.rules.messages import NULL, Code, Count, Instant, Message
from stockpost.rules.records import State
from stockpost.rules.stock import AdjustmentLine

Scope = Literal["complete", "partial"]
UnknownParts = Literal["block", "skip", "create"]


class LoadRow(AdjustmentLine):
    organization: Code | None = None
    supply: Code | None = None


class LoadMessage(Message):
    group: Code

    def document(self) -> str:
        return self.group


class BatchHeader(LoadMessage, kw_only=True):
    warehouse: Code
    scope: Scope | None = None
    as_of: Instant | None = None
    partner: Code | None = None
    apply: bool = True


class LoadBatch(BatchHeader):
    """Some rows of one warehouse's picture. With `apply` false, the load is held with its differences."""

    example: ClassVar = {
        "group": "FG01-0042",
        "warehouse": "FG01",
        "scope": "partial",
        "rows": [{"part": "CAP-28", "quantity": 118}],
    }

    rows: list[LoadRow]
    items: Count | None = None

    def line_count(self) -> int:
        return len(self.rows) or 1


class Columns(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Rows held column by column, which is how they are checked and staged. Quantities are millionths."""

    parts: list[str]
    millionths: list[int]
    rows: list[int] | None = None
    lots: list[str] | None = None
    states: list[str] | None = None
    units: list[str] | None = None
    descriptions: list[str] | None = None
    organizations: list[str] | None = None
    supplies: list[str] | None = None
    expires_on: list[str] | None = None


class FileBatch(BatchHeader, kw_only=True):
    """A slice of an uploaded file. Only Stockpost's own file reader makes these."""

    columns: Columns
    states: tuple[State, ...] = ()
    unknown_parts: UnknownParts | None = None

    def line_count(self) -> int:
        return len(self.columns.parts) or 1


class LoadEof(LoadMessage):
    """The end of a group. With counts, the load applies the moment they are met; without, after the EOF wait."""

    example: ClassVar = {"group": "FG01-0042", "batches": 1, "rows": 1}

    batches: Count | None = None
    rows: Count | None = None


class LoadFile(Message):
    """The record of an upload, which holds its key."""

    sha256: Code
    size: Count
    options: Raw = NULL
