"""The answers to a file's ambiguities. They can be saved with a partner."""

from typing import Literal

import msgspec

ROLES = (
    "part",
    "quantity",
    "inspection",
    "blocked",
    "state",
    "lot",
    "unit",
    "description",
    "organization",
    "expires_on",
    "plant",
    "warehouse",
    "product",
)


class Layout(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column is named by its heading, or by its number counted from 1."""

    warehouse: str | None = None
    warehouse_from: list[str] = []
    where: dict[str, str] = {}
    columns: dict[str, str] = {}
    """Role to column. An empty name says that no column has this role."""
    decimal: Literal[".", ",", "point", "comma"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    sum_repeats: bool = False
    """Add up a SKU that is repeated under different products."""
    skip_blank_parts: bool = False
    """Leave out rows that have stock but no part."""
