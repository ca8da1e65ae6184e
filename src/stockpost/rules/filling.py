"""Spreading a receipt or a shipment over its order's lines."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from stockpost.rules.books import Books
from stockpost.rules.lines import known_part, lot_of, measure_lines, with_tolerance
from stockpost.rules.messages import Line
from stockpost.rules.orders import outstanding
from stockpost.rules.postings import Entry
from stockpost.rules.quantities import to_text
from stockpost.rules.records import Lot, Order, OrderLine, Part
from stockpost.rules.refusals import Refusal, refuse_if_any

Excess = Callable[[str, str], Refusal]  # from the part and the quantity that does not fit


class Fill(Struct, frozen=True, gc=False):
    line: str
    part: str
    lot: str
    state: str
    quantity: int
    expires_on: str | None


def want_fills(books: Books, order: Order | None, lines: Sequence[Line] | None) -> None:
    if order:
        named = lines or order.lines
        books.parts.want_all([line.part for line in named])
        books.balances.want_all(
            [(order.warehouse, line.part, line.lot or "", line.state or "on_hand") for line in named]
        )


def fill(order: Order, lines: Sequence[Line] | None, books: Books, tolerance: int, excess: Excess) -> list[Fill]:
    """With no lines, all that is outstanding; that may be nothing."""
    errors: list[Refusal] = []
    shares = _spread(order, lines, books, tolerance, excess) if lines else _all_outstanding(order)
    fills = []
    for row, sent, line, quantity in shares:
        try:
            lot = lot_of(known_part(books, line.part), (sent and sent.lot) or line.lot)
        except Refusal as refusal:
            errors.append(refusal.at(row, line.line))
            continue
        expires_on = line.expires_on if line.lot in (lot, None) else None
        if sent and sent.expires_on:
            expires_on = sent.expires_on.isoformat()
        state = (sent and sent.state) or line.state or "on_hand"
        fills.append(Fill(line.line, line.part, lot, state, quantity, expires_on))
    refuse_if_any(errors)
    return fills


def entries_of(fills: Sequence[Fill], warehouse: str, other_side: str, sign: int) -> list[Entry]:
    entries: list[Entry] = []
    for item in fills:
        entries += (
            Entry(item.state, warehouse, item.part, item.lot, sign * item.quantity, item.line),
            Entry(other_side, None, item.part, item.lot, -sign * item.quantity, item.line),
        )
    return entries


def lots_of(fills: Sequence[Fill]) -> list[Lot]:
    return [Lot(item.part, item.lot, item.expires_on) for item in fills if item.lot and item.expires_on]


def shown(fills: Sequence[Fill]) -> list[dict[str, Any]]:
    return [
        {"line": f.line, "part": f.part, "lot": f.lot or None, "state": f.state, "quantity": to_text(f.quantity)}
        for f in fills
    ]


_Share = tuple[int, Line | None, OrderLine, int]


def _all_outstanding(order: Order) -> list[_Share]:
    return [(row, None, line, left) for row, line in enumerate(order.lines, 1) if (left := outstanding(order, line))]


def _spread(order: Order, lines: Sequence[Line], books: Books, tolerance: int, excess: Excess) -> list[_Share]:
    errors: list[Refusal] = []
    measured = measure_lines(books, lines, errors)
    refuse_if_any(errors)

    room = _Room(order, {part.number: part for part, _ in measured}, tolerance)
    shares: list[_Share] = []
    # Lines that name their order line go first, so that the others cannot take their room.
    for index in sorted(range(len(lines)), key=lambda index: lines[index].line is None):
        sent, left = lines[index], measured[index][1]
        if sent.line is not None and not room.has(sent):
            unknown = Refusal("unknown_document", "The order has no line {line} for part {part}.", part=sent.part)
            errors.append(unknown.at(index + 1, sent.line))
            continue
        for line, quantity in room.take(sent, left):
            shares.append((index + 1, sent, line, quantity))
            left -= quantity
        if left:
            errors.append(excess(sent.part, to_text(left)).at(index + 1, sent.line))
    refuse_if_any(errors)
    return shares


class _Room:
    """What each line can still take: a part's lines fill to what was ordered, in order, and only then to tolerance."""

    def __init__(self, order: Order, parts: dict[str, Part], tolerance: int) -> None:
        self._parts = parts
        self._tolerance = tolerance
        self._lines = {line.line: line for line in order.lines if line.part in parts}
        self._done = {label: line.done for label, line in self._lines.items()}
        self._queues: dict[str, deque[tuple[OrderLine, int]]] = defaultdict(deque)
        for line in self._lines.values():
            self._queues[line.part].append((line, line.ordered))
        if tolerance:
            for line in self._lines.values():
                self._queues[line.part].append((line, self._ceiling(line)))

    def has(self, sent: Line) -> bool:
        line = self._lines.get(str(sent.line))
        return line is not None and line.part == sent.part

    def take(self, sent: Line, quantity: int) -> Iterator[tuple[OrderLine, int]]:
        if sent.line is None:
            queue = self._queues[sent.part]
        else:
            named = self._lines[str(sent.line)]
            queue = deque([(named, self._ceiling(named))])
        while quantity and queue:
            line, ceiling = queue[0]
            taken = min(quantity, ceiling - self._done[line.line])
            if taken > 0:
                self._done[line.line] += taken
                quantity -= taken
                yield line, taken
            else:
                queue.popleft()

    def _ceiling(self, line: OrderLine) -> int:
        return with_tolerance(self._parts[line.part], line.ordered, self._tolerance)
