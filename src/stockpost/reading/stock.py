"""Stock, one item for each warehouse and part."""

from collections import defaultdict
from typing import Any

from msgspec import json
from sqlalchemy import Table, select

from stockpost.reading.listing import READERS, Filters, Item, Listing, Page, after_cursor, equal, write_cursor
from stockpost.rules.messages import Code
from stockpost.rules.quantities import to_text
from stockpost.rules.records import STATES
from stockpost.rules.senders import Sender
from stockpost.store.link import Link
from stockpost.store.schema.stock import commitments, lots, parts, positions, warehouses

Key = tuple[str, str]


class StockFilters(Filters):
    warehouse: Code | None = None
    part: Code | None = None


def _stock(link: Link, who: Sender, filters: StockFilters) -> Page:
    # A part can be backordered where it was never stocked.
    found = sorted({*_keys(link, positions, filters), *_keys(link, commitments, filters)})
    keys = found[: filters.limit]
    by_lot: dict[Key, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for warehouse, part, lot, state, quantity in json.decode(link.fetch(positions, ("warehouse", "part"), keys)):
        if quantity:
            by_lot[warehouse, part][lot][state] = quantity
    committed = {
        (w, p): quantity for w, p, quantity in json.decode(link.fetch(commitments, ("warehouse", "part"), keys))
    }
    named = list({(part, lot) for (_, part), own in by_lot.items() for lot in own if lot})
    expiries = {(part, lot): day for part, lot, day in json.decode(link.fetch(lots, ("part", "lot"), named))}
    described = json.decode(
        link.fetch(parts, ("number",), list({key[1] for key in keys}), ("number", "description", "unit"))
    )
    about = {number: {"description": description, "unit": unit} for number, description, unit in described}
    items = [_show(key, by_lot[key], committed.get(key, 0), expiries) | about.get(key[1], {}) for key in keys]
    return Page(items, write_cursor(keys[-1]) if len(found) > len(keys) else None)


def _keys(link: Link, table: Table, filters: StockFilters) -> list[Any]:
    keys = [table.c.warehouse, table.c.part]
    query = select(*keys).distinct().where(*equal(table, filters, "warehouse", "part"))
    if filters.part and not filters.warehouse:  # probe each warehouse, since the key begins with it
        query = query.where(table.c.warehouse.in_(link.execute(select(warehouses.c.code)).scalars().all()))
    return [tuple(row) for row in link.all(after_cursor(query, keys, filters))]


def _show(key: Key, by_lot: dict[str, dict[str, int]], committed: int, expiries: dict[Key, str]) -> Item:
    totals = {state: sum([own.get(state, 0) for own in by_lot.values()]) for state in STATES}
    return {
        "warehouse": key[0],
        "part": key[1],
        **{state: to_text(total) for state, total in totals.items()},
        "committed": to_text(committed),
        "available": to_text(totals["on_hand"] - committed),
        "lots": [
            {
                "lot": lot,
                "quantity": to_text(sum(own.values())),
                **{state: to_text(own.get(state, 0)) for state in STATES},
                "expires_on": expiries.get((key[1], lot)),
            }
            for lot, own in sorted(by_lot.items())
            if lot
        ],
    }


_COLUMNS = ("warehouse", "part", "description", "unit", *STATES, "committed", "available", "lots")
STOCK = Listing("stock", "Stock by warehouse and part", READERS, StockFilters, _stock, _COLUMNS)
