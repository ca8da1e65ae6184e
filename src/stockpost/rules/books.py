"""The working set that rules read: what was fetched, with the effects of earlier messages laid over it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, Protocol, TypeVar

from stockpost.rules.postings import Movement
from stockpost.rules.records import (
    Carrier,
    Commitment,
    Confirmation,
    Hold,
    Part,
    Position,
    ReceiveOrder,
    Reversal,
    ShippingOrder,
    Warehouse,
    WorkOrder,
    Workshop,
)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Shelf(dict[K, V], Generic[K, V]):
    """Records by key. The first miss fetches every key wanted so far in one query; an absence is remembered too."""

    __slots__ = ("_absent", "_fetch", "_wanted", "want", "want_all")

    def __init__(self, fetch: Callable[[list[K]], Mapping[K, V] | Iterable[tuple[K, V]]], absent: V) -> None:
        self._fetch = fetch
        self._absent = absent
        self._wanted: set[K] = set()
        self.want = self._wanted.add
        self.want_all = self._wanted.update

    def __missing__(self, key: K) -> V:
        self._wanted.add(key)
        found = dict.fromkeys(self._wanted.difference(self), self._absent)
        self._wanted.clear()
        found.update(self._fetch(list(found)))
        self.update(found)
        return found[key]


class Books(Protocol):
    """Look records up with `shelf[key]`; `get` and `in` see only what is fetched already."""

    parts: Shelf[str, Part | None]
    warehouses: Shelf[str, Warehouse | None]
    carriers: Shelf[str, Carrier | None]
    workshops: Shelf[str, Workshop | None]
    receive_orders: Shelf[str, ReceiveOrder | None]
    shipping_orders: Shelf[str, ShippingOrder | None]
    work_orders: Shelf[str, WorkOrder | None]
    holds: Shelf[str, Hold | None]
    confirmations: Shelf[tuple[str, str], Confirmation | None]
    commitments: Shelf[tuple[str, str], Commitment | None]
    reversals: Shelf[int, Reversal | None]
    movements: Shelf[str, Movement | None]
    balances: Shelf[Position, int]
    stocked_lots: Shelf[tuple[str, str], frozenset[str]]

    def on_hand(self, warehouse: str, part: str) -> int:
        """Over all lots."""

    def has_moved(self, part: str) -> bool:
        """Or is about to: a load's staged rows are in the part's unit and lots too."""

    def first_attempt(self, type: str, document: str) -> int | None:
        """When a message of this type first arrived for the document, from a sender who had the right."""
