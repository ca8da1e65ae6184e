"""The books that rules read, filled from the database in bulk, and the records that must go back to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

from msgspec import json
from sqlalchemy import Table, exists, func, select

from stockpost.rules import records
from stockpost.rules.books import Shelf
from stockpost.rules.postings import Entry, Movement
from stockpost.rules.records import Position, Record
from stockpost.rules.refusals import AUDITED, QUEUED
from stockpost.rules.senders import Account
from stockpost.store.link import Link
from stockpost.store.schema import access, documents, stock
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.loads import OPEN, load_rows, loads
from stockpost.store.schema.transactions import causes, transactions
from stockpost.store.transactions import Transaction, seq_of

POSITION = ("warehouse", "part", "lot", "state")


class _Kind:
    def __init__(self, record: Any, table: Table) -> None:
        self.table = table
        self.by = tuple(table.primary_key.columns.keys())
        self.key = attrgetter(*self.by)
        self.decode = json.Decoder(list[record], strict=False).decode  # lax, as SQLite's booleans are numbers


_KINDS: dict[type, _Kind] = {
    record: _Kind(record, table)
    for record, table in {
        Account: access.senders,
        records.Part: stock.parts,
        records.Warehouse: stock.warehouses,
        records.Carrier: stock.carriers,
        records.Workshop: stock.workshops,
        records.Lot: stock.lots,
        records.Commitment: stock.commitments,
        records.Reversal: stock.reversals,
        records.ReceiveOrder: documents.receive_orders,
        records.ShippingOrder: documents.shipping_orders,
        records.WorkOrder: documents.work_orders,
        records.Hold: documents.holds,
        records.Confirmation: documents.confirmations,
    }.items()
}


def fetch_records(link: Link, record: type, keys: list[Any]) -> dict[Any, Any]:
    kind = _KINDS[record]
    found = kind.decode(link.fetch(kind.table, kind.by, keys))
    return dict(zip(map(kind.key, found), found, strict=True))


def fetch_balances(link: Link, keys: list[Position]) -> dict[Position, int]:
    return {
        (w, p, lot, s): quantity for w, p, lot, s, quantity in json.decode(link.fetch(stock.positions, POSITION, keys))
    }


class WorkingSet:
    """It lives for one commit. `flush` writes what is pending, for the rare questions that only SQL can answer."""

    def __init__(self, link: Link, flush: Callable[[], None]) -> None:
        self._link = link
        self._flush = flush
        self._shelves: dict[type, Shelf[Any, Any]] = {}
        self._changed: dict[type, dict[Any, Record]] = defaultdict(dict)
        self._moved: dict[Position, int] = {}
        self._opened_lots: dict[tuple[str, str], set[str]] = defaultdict(set)

        self.accounts = self._shelf(Account)
        self.parts = self._shelf(records.Part)
        self.warehouses = self._shelf(records.Warehouse)
        self.carriers = self._shelf(records.Carrier)
        self.workshops = self._shelf(records.Workshop)
        self.commitments = self._shelf(records.Commitment)
        self.reversals = self._shelf(records.Reversal)
        self.receive_orders = self._shelf(records.ReceiveOrder)
        self.shipping_orders = self._shelf(records.ShippingOrder)
        self.work_orders = self._shelf(records.WorkOrder)
        self.holds = self._shelf(records.Hold)
        self.confirmations = self._shelf(records.Confirmation)
        self.balances: Shelf[Position, int] = Shelf(lambda keys: fetch_balances(link, keys), 0)
        self.stocked_lots: Shelf[tuple[str, str], frozenset[str]] = Shelf(self._fetch_lots, frozenset())
        self.movements: Shelf[str, Movement | None] = Shelf(self._fetch_movements, None)
        self.keys: Shelf[tuple[str, str], Transaction | None] = Shelf(self._fetch_by_key, None)  # key, sender
        self.awaited: Shelf[str, bool] = Shelf(self._fetch_awaited, False)

    def save(self, changed: Iterable[Record]) -> None:
        for record in changed:
            kind = type(record)
            key = _KINDS[kind].key(record)
            self._changed[kind][key] = record
            if kind in self._shelves:
                self._shelves[kind][key] = record

    def move(self, position: Position, quantity: int) -> int:
        before = self.balances[position]
        if not before:
            self._opened_lots[position[:2]].add(position[2])
        self.balances[position] = self._moved[position] = before + quantity
        return before + quantity

    def forget_balances(self) -> None:
        """For after SQL has changed positions behind the working set's back. They are fetched again together."""
        for shelf in (self.balances, self.stocked_lots):
            shelf.want_all(shelf)  # type: ignore[arg-type]
            shelf.clear()

    def on_hand(self, warehouse: str, part: str) -> int:
        lots = self.stocked_lots[warehouse, part].union(self._opened_lots.get((warehouse, part), ()))
        return sum(self.balances[warehouse, part, lot, "on_hand"] for lot in lots)

    def has_moved(self, part: str) -> bool:
        self._flush()
        if self._link.value(select(exists().where(stock.ledger.c.part == part))):
            return True
        open_loads = self._link.execute(select(loads.c.seq).where(loads.c.state.in_(OPEN))).scalars()
        staged = self._link.fetch(load_rows, ("load_seq", "part"), [(seq, part) for seq in open_loads], ("quantity",))
        return any(quantity for (quantity,) in json.decode(staged))

    def first_attempt(self, type: str, document: str) -> int | None:
        self._flush()
        # Adding zero keeps the planner on the document's index, and off a scan from the oldest row.
        first = select(func.min(transactions.c.seq + 0)).where(transactions.c.document == document)
        permitted = func.coalesce(transactions.c.code, "").not_in(AUDITED)
        seq: int | None = self._link.value(first.where(unindexed(transactions.c.type) == type, permitted))
        return seq

    def write(self) -> None:
        for kind, changed in self._changed.items():
            self._link.upsert(_KINDS[kind].table, list(changed.values()))
        self._changed.clear()
        if self._moved:
            self._link.upsert(stock.positions, [(*position, balance) for position, balance in self._moved.items()])
            self._moved.clear()

    def release(self) -> None:
        """The shelves point back here, so without this a commit's payloads would wait for the garbage collector."""
        vars(self).clear()

    def _shelf(self, record: type) -> Shelf[Any, Any]:
        link = self._link
        self._shelves[record] = Shelf(lambda keys: fetch_records(link, record, keys), None)
        return self._shelves[record]

    def _fetch_by_key(self, keys: list[tuple[str, str]]) -> dict[Any, Transaction]:
        found = (Transaction(*row) for row in self._link.fetch_rows(transactions, ("key", "sender"), keys))
        return {(transaction.key, transaction.sender): transaction for transaction in found}

    def _fetch_awaited(self, keys: list[str]) -> dict[str, bool]:
        return {awaited: True for (awaited,) in json.decode(self._link.fetch(causes, ("awaits",), keys, ("awaits",)))}

    def _fetch_lots(self, keys: list[tuple[str, str]]) -> dict[tuple[str, str], frozenset[str]]:
        lots = defaultdict(set)
        for warehouse, part, lot, state, quantity in json.decode(self._link.fetch(stock.positions, POSITION[:2], keys)):
            if quantity and state == "on_hand":
                lots[warehouse, part].add(lot)
                self.balances.setdefault((warehouse, part, lot, state), quantity)
        return {key: frozenset(found) for key, found in lots.items()}

    def _fetch_movements(self, ids: list[str]) -> dict[str, Movement]:
        self._flush()
        seqs = list({seq_of(id) for id in ids})

        def rows(table: Table, by: str, *columns: str) -> Any:
            return json.decode(self._link.fetch(table, (by,), seqs, (by, *columns)))

        entries, kinds, deliveries = defaultdict(list), {}, defaultdict(list)
        own = ("seq", "load_seq", "kind", *Entry.__struct_fields__)
        for seq, _, load, kind, *entry in sorted(rows(stock.ledger, "transaction_seq", *own), key=lambda row: row[1]):
            if load is None:
                entries[seq].append(Entry(*entry))
                kinds[seq] = kind
        sent = rows(transactions, "parent", "seq", "type", "endpoint", "status", "attempts")
        for parent, seq, event, endpoint, status, attempts in sent:
            if event != "transaction.failed":
                deliveries[parent].append((seq, endpoint, status == QUEUED and not attempts))
        return {
            id: Movement(seq, type, status, kinds.get(seq), document, workshop, entries[seq], deliveries[seq])
            for seq, id, type, status, document, workshop in rows(
                transactions, "seq", "id", "type", "status", "document", "workshop"
            )
        }
