"""A partner's load settings."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from stockpost.formats.layout import Layout
from stockpost.rules.load_messages import Scope, UnknownParts
from stockpost.rules.messages import Code
from stockpost.rules.records import State, Warehouse
from stockpost.rules.refusals import Refusal
from stockpost.store.journal import Journal
from stockpost.store.link import Link
from stockpost.store.schema.access import partners

_SAP_CODE_WIDTH = 18


class PartnerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    scope: Scope | None = None
    supplies: dict[Code, State | None] = {}
    units: dict[Code, Code] = {}
    layout: Layout = Layout()
    picture_lag: Annotated[int, Meta(ge=0, le=30 * 86_400)] = 1800  # seconds
    unknown_parts: UnknownParts = "block"
    part_codes: Literal["as_sent", "strip_zeros", "pad_zeros"] = "as_sent"
    eof_root: Code = "EOF"

    def own_codes(self, parts: list[str]) -> list[str]:
        if self.part_codes == "as_sent":
            return parts
        width = _SAP_CODE_WIDTH if self.part_codes == "pad_zeros" else 1
        return [part.lstrip("0").zfill(width) if part.isascii() and part.isdigit() else part for part in parts]

    def state_of(self, supply: str) -> str | None:
        """`TYPE/CLASS` may be mapped as it is, or by its type alone."""
        for name in (supply, supply.partition("/")[0]):
            if name in self.supplies:
                return self.supplies[name]
        raise Refusal(
            "unmapped_supply",
            "Supply {supply} is not mapped. In the partner's settings, map it to a state or leave it out.",
            supply=supply,
        )


_decode = json.Decoder(list[tuple[str, PartnerSettings]]).decode


def find_settings(link: Link, names: Sequence[str]) -> dict[str, PartnerSettings]:
    return dict(_decode(link.fetch(partners, ("name",), names)))


def settings_of(link: Link, name: str | None) -> PartnerSettings:
    """A person who loads a file for no partner gets the defaults."""
    return find_settings(link, [name]).get(name, PartnerSettings()) if name else PartnerSettings()


def settings_in(journal: Journal, name: str) -> PartnerSettings:
    if ("settings", name) not in journal.notes:
        journal.notes["settings", name] = settings_of(journal.link, name)
    settings: PartnerSettings = journal.notes["settings", name]
    return settings


def require_organization(warehouse: Warehouse, organization: str | None) -> None:
    if organization and warehouse.organization not in (None, organization):
        raise Refusal(
            "organization_mismatch",
            "Warehouse {warehouse} belongs to {expected}, not to {organization}.",
            warehouse=warehouse.code,
            expected=warehouse.organization,
            organization=organization,
        )
