"""Goods going out to customers, and the stock that they commit until then."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, ClassVar

from msgspec import Meta, json
from msgspec.structs import replace

from stockpost.rules import filling, orders
from stockpost.rules.books import Books
from stockpost.rules.master_data import given
from stockpost.rules.messages import Arrival, Code, Line, Lines, Text
from stockpost.rules.postings import Posting, too_large_balance
from stockpost.rules.quantities import LIMIT, to_text
from stockpost.rules.records import Commitment, OrderLine, ShippingOrder
from stockpost.rules.refusals import Refusal, refuse_if_any

KIND = "shipping_order"

Address = Text | Annotated[dict[Code, Text | int | list[Text] | None], Meta(max_length=100)]


class CreateShippingOrder(orders.CreateOrder, kw_only=True):
    """Commit stock to a customer. With `require_stock`, refuse the order rather than backorder it."""

    example: ClassVar = {
        "number": "SO-2001",
        "warehouse": "FG01",
        "carrier": "ROAD",
        "lines": [{"part": "CAP-28", "quantity": 10}],
    }

    carrier: Code
    ship_to: Address | None = None
    require_stock: bool | None = None

    def want(self, books: Books) -> None:
        super().want(books)
        books.shipping_orders.want(self.number)
        books.carriers.want(self.carrier)
        _want_commitments(books, self.warehouse, self.lines, bool(self.require_stock))


class UpdateShippingOrder(orders.UpdateOrder):
    """Change a shipping order. `lines` replaces the lines, never below what is shipped."""

    example: ClassVar = {"number": "SO-2001", "lines": [{"part": "CAP-28", "quantity": 12}]}

    carrier: Code | None = None
    ship_to: Address | None = None
    require_stock: bool | None = None

    def want(self, books: Books) -> None:
        super().want(books)
        books.shipping_orders.want(self.number)

    def want_next(self, books: Books) -> None:
        if order := books.shipping_orders[self.number]:
            _want_commitments(books, order.warehouse, [*order.lines, *(self.lines or ())], order.require_stock)


class Ship(orders.OrderMessage):
    """Book goods out. With no `lines`, all that is outstanding."""

    example: ClassVar = {"number": "SO-2001", "lines": [{"part": "CAP-28", "quantity": 7}], "tracking_numbers": ["T-1"]}

    lines: Lines | None = None
    tracking_numbers: Annotated[tuple[Code, ...], Meta(max_length=10_000)] | None = None

    def want(self, books: Books) -> None:
        books.shipping_orders.want(self.number)

    def want_next(self, books: Books) -> None:
        if order := books.shipping_orders[self.number]:
            filling.want_fills(books, order, self.lines)
            _want_commitments(books, order.warehouse, self.lines or order.lines)


class CloseShippingOrder(orders.CloseOrder):
    """Cancel what is outstanding, and only that."""

    example: ClassVar = {"number": "SO-2001", "reason": "Customer cancelled the rest"}

    def want(self, books: Books) -> None:
        books.shipping_orders.want(self.number)

    def want_next(self, books: Books) -> None:
        if order := books.shipping_orders[self.number]:
            _want_commitments(books, order.warehouse, order.lines)


def create(message: CreateShippingOrder, books: Books, arrival: Arrival) -> Posting:
    stored = books.shipping_orders[message.number]
    lines = orders.new_lines(message, stored, books, arrival, _missing_carrier(books, message.carrier))
    order = ShippingOrder(
        message.number,
        message.warehouse,
        "open",
        lines,
        message.version,
        arrival.seq,
        0,
        message.carrier,
        _address(message.ship_to),
        bool(message.require_stock),
    )
    return _described(None, order, books)


def update(message: UpdateShippingOrder, books: Books, arrival: Arrival) -> Posting:
    errors = _missing_carrier(books, message.carrier)
    order = orders.updated(message, books.shipping_orders, KIND, books, arrival, errors)
    order = replace(
        order, ship_to=_address(message.ship_to) or order.ship_to, **given(message, "carrier", "require_stock")
    )
    return _described(books.shipping_orders[message.number], order, books)


def close(message: CloseShippingOrder, books: Books, arrival: Arrival) -> Posting:
    order = orders.closed(message, books.shipping_orders, KIND, books, arrival)
    return _described(books.shipping_orders[message.number], order, books)


def ship(message: Ship, books: Books, arrival: Arrival) -> Posting:
    before = orders.open_order(books.shipping_orders, KIND, message.number)
    fills = filling.fill(before, message.lines, books, 0, _over_shipment)
    if not fills:
        raise Refusal("over_shipment", "Order {number} has nothing left to ship.", number=before.number)
    order = orders.with_done(before, [(item.line, item.quantity) for item in fills])
    if tracking := message.tracking_numbers or ():
        order = replace(order, tracking_numbers=tuple(dict.fromkeys(order.tracking_numbers + tracking)))
    shipment = {"carrier": order.carrier, "tracking_numbers": tracking, "lines": filling.shown(fills)}
    return Posting(
        orders.summary(order) | shipment,
        [order, *commitments(before, order, books)],
        filling.entries_of(fills, order.warehouse, "customer", -1),
        "shipping_order.shipped",
        KIND,
        order.number,
    )


def commitments(before: ShippingOrder | None, after: ShippingOrder, books: Books) -> list[Commitment]:
    """The commitments that change when an order does."""
    changes: dict[tuple[str, str], int] = defaultdict(int)
    for order, sign in ((before, -1), (after, +1)):
        if order and order.state != "closed":
            for line in order.lines:
                changes[order.warehouse, line.part] += sign * (line.ordered - line.done)
    changed = [Commitment(*key, _committed(books, *key) + change) for key, change in changes.items() if change]
    for commitment in changed:
        if commitment.quantity >= LIMIT:
            raise too_large_balance(commitment.part)
    return changed


def _described(before: ShippingOrder | None, order: ShippingOrder, books: Books) -> Posting:
    changed = commitments(before, order, books)
    if order.require_stock:
        refuse_if_any([_backorder(item, short) for item in changed if (short := _newly_short(item, books)) > 0])
    return Posting(orders.summary(order), [order, *changed])


def _committed(books: Books, warehouse: str, part: str) -> int:
    commitment = books.commitments[warehouse, part]
    return commitment.quantity if commitment else 0


def _newly_short(commitment: Commitment, books: Books) -> int:
    """Asking for less never causes a backorder, even where one stands."""
    if commitment.quantity < _committed(books, commitment.warehouse, commitment.part):
        return 0
    return commitment.quantity - books.on_hand(commitment.warehouse, commitment.part)


def _backorder(commitment: Commitment, short: int) -> Refusal:
    return Refusal(
        "insufficient_stock",
        "{warehouse} does not have enough of part {part} available: short by {short}.",
        warehouse=commitment.warehouse,
        part=commitment.part,
        short=to_text(short),
    )


def _over_shipment(part: str, excess: str) -> Refusal:
    return Refusal("over_shipment", "That is {excess} more of part {part} than was ordered.", part=part, excess=excess)


def _missing_carrier(books: Books, code: str | None) -> list[Refusal]:
    if code is None or books.carriers[code]:
        return []
    refusal = Refusal("unknown_carrier", "Carrier {carrier} does not exist. Create it first.", carrier=code)
    return [refusal.lacking("carrier", code)]


def _address(ship_to: Address | None) -> str | None:
    return None if ship_to is None else json.encode(ship_to).decode()


def _want_commitments(
    books: Books, warehouse: str, lines: Iterable[Line | OrderLine], with_stock: bool = False
) -> None:
    keys = [(warehouse, line.part) for line in lines]
    books.commitments.want_all(keys)
    if with_stock:
        books.stocked_lots.want_all(keys)
