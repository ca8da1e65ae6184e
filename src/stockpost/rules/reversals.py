"""Undoing a movement, and its effect on its document, once."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec.structs import replace

from stockpost.rules import completions, orders, receive_orders, shipping_orders, work_orders
from stockpost.rules.books import Books
from stockpost.rules.messages import Arrival, Code, Message, RequiredText
from stockpost.rules.postings import Entry, Movement, Posting, stock_lines
from stockpost.rules.records import Hold, Order, Record, Reversal
from stockpost.rules.refusals import COMPLETED, FAILED, Refusal
from stockpost.rules.senders import OFFICE

EVENT = "transaction.reversed"
COMPLETIONS = ("work_order.complete", "over_plan.confirm")


class Reverse(Message):
    """Undo a movement and its effect on its document. A shift lead may reverse only completions."""

    example: ClassVar = {"transaction": "01a0c3f2-7b10-7123-8c4e-5f6a7b8c9d0e", "reason": "Reported twice"}

    transaction: Code
    reason: RequiredText

    def want(self, books: Books) -> None:
        books.movements.want(self.transaction)
        books.holds.want(self.transaction)

    def want_next(self, books: Books) -> None:
        if movement := books.movements[self.transaction]:
            books.reversals.want(movement.seq)
            books.balances.want_all([(e.warehouse, e.part, e.lot, e.account) for e in movement.entries if e.warehouse])
            if movement.kind == shipping_orders.KIND:
                books.commitments.want_all([(e.warehouse, e.part) for e in movement.entries if e.warehouse])
            for shelf in (books.work_orders, books.receive_orders, books.shipping_orders):
                shelf.want(movement.document or "")


def reverse(message: Reverse, books: Books, arrival: Arrival) -> Posting:
    movement = books.movements[message.transaction]
    if movement is None:
        raise Refusal("unknown_document", "Transaction {reversed} does not exist.", reversed=message.transaction)
    try:
        return _undo(movement, message, books, arrival)
    except Refusal as refusal:
        raise refusal.about(movement.document, movement.workshop) from None


def _undo(movement: Movement, message: Reverse, books: Books, arrival: Arrival) -> Posting:
    hold = books.holds[message.transaction]
    hold = hold if hold and hold.state == "open" else None
    _require_reversible(movement, hold, books, arrival)

    entries = [replace(entry, quantity=-entry.quantity) for entry in movement.entries]
    records: list[Record] = [Reversal(movement.seq, arrival.id)]
    number = movement.document or ""
    kind = work_orders.KIND if hold else movement.kind
    if kind == work_orders.KIND:
        records += _undo_work(movement, entries, hold, books, arrival)
    elif kind == receive_orders.KIND:
        records.append(_undo_fills(books.receive_orders[number], entries))
    elif kind == shipping_orders.KIND:
        before = books.shipping_orders[number]
        order = _undo_fills(before, entries)
        records += [order, *shipping_orders.commitments(before, order, books)]

    lines = stock_lines(entries)
    result = {
        "reversed": message.transaction,
        "reversed_type": movement.type,
        "number": number if kind else None,
        "reason": message.reason,
        "lines": lines,
    }
    announced = lines or (entries and movement.type in COMPLETIONS)
    event = EVENT if announced else None
    return Posting(result, records, entries, event, kind, movement.document, movement.workshop, reverses=movement)


def _require_reversible(movement: Movement, hold: Hold | None, books: Books, arrival: Arrival) -> None:
    if movement.workshop:
        arrival.sender.require_workshop(movement.workshop)
    if movement.type not in COMPLETIONS:
        arrival.sender.require_role(OFFICE, "transaction.reverse")
    if reversal := books.reversals[movement.seq]:
        raise Refusal("already_reversed", "That movement was reversed by {reversal}.", reversal=reversal.transaction_id)
    if movement.type.startswith("load."):
        raise Refusal("change_not_allowed", "A load's adjustments cannot be reversed. Send another load.")
    if movement.type == "transaction.reverse":
        raise Refusal("change_not_allowed", "A reversal cannot be reversed. Send the movement again, with a new key.")
    if movement.status in FAILED:
        raise Refusal(
            "change_not_allowed", "That transaction has not posted. Have it dismissed, or a retry may post it."
        )
    if movement.status != COMPLETED or not (movement.entries or hold):
        raise Refusal("change_not_allowed", "That transaction moved nothing, so there is nothing to reverse.")


def _undo_fills(order: orders.AnyOrder | None, entries: Sequence[Entry]) -> orders.AnyOrder:
    assert isinstance(order, Order), "orders are never deleted"
    stock = [entry for entry in entries if entry.warehouse is not None]
    return orders.with_done(order, [(entry.line, -abs(entry.quantity)) for entry in stock])


def _undo_work(
    movement: Movement, entries: list[Entry], hold: Hold | None, books: Books, arrival: Arrival
) -> list[Record]:
    order = work_orders.reachable_order(books, movement.document or "", arrival)
    returned = sum(entry.quantity for entry in entries if entry.account == "wip")
    if order.wip + returned < 0:
        raise work_orders.insufficient_wip(order, -returned)
    if movement.type == "work_order.close":
        order = replace(order, state="released")
    elif order.state == "closed":
        entries += work_orders.write_off(order, returned)  # a closed order keeps no WIP
    if hold:
        return [work_orders.after(order, entries, -hold.quantity), completions.ended(hold, "reversed", arrival)]
    return [work_orders.after(order, entries)]
