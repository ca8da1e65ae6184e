"""Finding transactions, and who may see which."""

from typing import Any, Literal

from sqlalchemy import ColumnElement, Select, exists, false, select, text, union_all

from stockpost.reading.listing import Item, Listing, OrderedFilters, Page, after_cursor, not_found, paged
from stockpost.reading.reach import require_document
from stockpost.rules.messages import Code, Instant, OptionalCode
from stockpost.rules.refusals import COMPLETED
from stockpost.rules.registry import EVENTS
from stockpost.rules.senders import FLOOR, MANAGERS, OFFICE, Sender
from stockpost.rules.times import to_micros, to_optional_datetime
from stockpost.store.link import Link
from stockpost.store.schema.base import unindexed
from stockpost.store.schema.transactions import FIXED, UNFINISHED, causes, transactions
from stockpost.store.transactions import Transaction, find_transaction, seq_of, show

ROLES = OFFICE | FLOOR
Status = Literal[
    "queued_for_processing",
    "queued_for_sending",
    "completed",
    "retryable_error",
    "fatal_error",
    "not_supported",
    "rejected",
    "dismissed",
    "fixed",  # completed, after having failed
]

_row = transactions.c
_parent = transactions.alias("cause").c
_PARENT_ID = select(_parent.id).where(_parent.seq == _row.parent).scalar_subquery().label("parent_id")
_SHOWN = select(*[column for column in _row if column.name != "payload"], _PARENT_ID)


class TransactionFilters(OrderedFilters, kw_only=True):
    status: Status | None = None
    direction: Literal["inbound", "outbound"] | None = None
    type: Code | None = None
    reference: Code | None = None
    code: Code | None = None
    value: OptionalCode | None = None  # with `code`: the missing or short record, as `failures` names it
    sender: Code | None = None
    key: Code | None = None
    workshop: Code | None = None
    parent: Code | None = None
    endpoint: Code | None = None
    q: Code | None = None  # an id, a reference or a key
    since: Instant | None = None
    until: Instant | None = None


def _transactions(link: Link, who: Sender, filters: TransactionFilters) -> Page:
    rows, cursor = paged(link, matching(link, who, filters, _SHOWN), [_row.seq], filters)
    return Page([detailed(row, row.parent_id) for row in rows], cursor)


def detailed(row: Any, parent_id: str | None) -> Item:
    item = show(row, parent_id) | {"document": row.document, "workshop": row.workshop, "attempts": row.attempts}
    if row.endpoint is None:
        return item | {"fixed": row.status == COMPLETED and row.attempts > 1, "edited_by": row.editor}
    times = {"next_attempt_at": to_optional_datetime(row.due_at), "booked_at": to_optional_datetime(row.booked_at)}
    return item | {"partner": row.sender, "endpoint": row.endpoint, **times}


def matching(link: Link, who: Sender, filters: TransactionFilters, query: Select[Any]) -> Select[Any]:
    """With no statistics a planner cannot tell which filter is narrow, so only the likeliest may use its index."""
    for number in (filters.reference, filters.q):
        require_document(link, who, number)
    if filters.workshop:
        who.require_workshop(filters.workshop)
    narrow = _narrow(link, who, filters)
    broad: list[Any] = [*_by_time_and_kind(filters), *visible_to(who)]
    for name in ("key", "code", "workshop", "type", "sender"):
        if value := getattr(filters, name):
            narrow.append((unindexed(_row[name]) if narrow else _row[name]) == value)
    if filters.endpoint:
        broad.append(unindexed(_row.endpoint) == filters.endpoint)
    if not (narrow or who.has_role(MANAGERS)):
        narrow = _within_few(query, broad, filters, _own(who))
    elif not narrow and filters.direction == "outbound":
        narrow = _within_few(query, broad, filters, [_row.type == event for event in (*EVENTS, "endpoint.test")])
    return query.where(*narrow, *broad)


def visible_to(who: Sender) -> list[ColumnElement[bool]]:
    if who.has_role(MANAGERS):
        return []
    visible = unindexed(_row.sender) == who.name
    if who.workshops is not None:
        in_reach = unindexed(_row.workshop).in_(sorted(who.workshops))
        refused = _row.result.is_(None) & _row.endpoint.is_(None)  # it holds nothing but what the sender wrote
        visible &= _row.workshop.is_(None) | in_reach | refused
        if who.role == "shift_lead":
            visible |= in_reach
    return [visible]


def visible_transaction(link: Link, who: Sender, id: str) -> Transaction:
    who.require_role(ROLES, "transactions")
    found = find_transaction(link, id)
    if found and _require_reach(link, who, found):
        return found
    raise not_found("The transaction")


def _require_reach(link: Link, who: Sender, found: Transaction) -> bool:
    """Whether it is visible. One that is hidden because it is another workshop's is refused instead."""
    if link.one(select(_row.seq).where(_row.seq == found.seq, *visible_to(who))):
        return True
    if found.workshop:
        who.require_workshop(found.workshop, found.document)
    return False


def parent_id(link: Link, transaction: Transaction) -> str | None:
    return link.value(select(_row.id).where(_row.seq == transaction.parent)) if transaction.parent else None


def _narrow(link: Link, who: Sender, filters: TransactionFilters) -> list[Any]:
    narrow: list[Any] = []
    if filters.parent:
        parent = find_transaction(link, filters.parent)
        if parent and parent.workshop:
            who.require_workshop(parent.workshop, parent.document)
        narrow.append(_row.parent == parent.seq if parent else false())
    if filters.q:
        if who.workshops is not None and (found := find_transaction(link, filters.q)):
            _require_reach(link, who, found)
        named = (_row.seq == seq_of(filters.q)) & (_row.id == filters.q)
        narrow.append(named | (_row.key == filters.q) | (_row.reference == filters.q) | (_row.document == filters.q))
    if filters.reference:
        own = (_row.document == filters.reference) & _row.reference.is_(None)
        stated = _row.reference == filters.reference
        narrow.append(own | stated if link.value(select(exists().where(stated))) else own)
    if filters.value is not None:
        caused = select(causes.c.transaction_seq).where(causes.c.value == filters.value)
        narrow.append(_row.seq.in_(caused.where(causes.c.code == filters.code) if filters.code else caused))
    if filters.status == "fixed":
        narrow.append(text(FIXED))
    elif filters.status not in (None, COMPLETED):
        unfinished = [text(UNFINISHED), _row.status == filters.status]
        narrow += [unindexed(_row.status) == filters.status] if narrow or filters.key else unfinished
    return narrow


def _by_time_and_kind(filters: TransactionFilters) -> list[Any]:
    conditions: list[Any] = []
    if filters.status == COMPLETED:
        conditions.append(_row.status == COMPLETED)
    if filters.direction:
        outbound = unindexed(_row.endpoint).is_not(None)
        conditions.append(outbound if filters.direction == "outbound" else ~outbound)
    if filters.since:
        conditions.append(_row.seq >= to_micros(filters.since))
    if filters.until:
        conditions.append(_row.seq < to_micros(filters.until))
    return conditions


def _own(who: Sender) -> list[Any]:
    led = sorted(who.workshops or ()) if who.role == "shift_lead" else []
    return [_row.sender == who.name, *[_row.workshop == workshop for workshop in led]]


def _within_few(query: Select[Any], conditions: list[Any], filters: TransactionFilters, ranges: list[Any]) -> list[Any]:
    """A page drawn from several index ranges is among the first page of each."""
    if query is not _SHOWN or len(ranges) == 1:
        return ranges if len(ranges) == 1 else []
    newest = filters.order == "newest"
    pages = [
        after_cursor(select(_row.seq).where(one, *conditions), [_row.seq], filters, newest).subquery() for one in ranges
    ]
    return [_row.seq.in_(union_all(*[select(page.c.seq) for page in pages]))]


_COLUMNS = (
    "id",
    "direction",
    "type",
    "status",
    "reference",
    "sender",
    "key",
    "received_at",
    "parent",
    "result",
    "error",
)
TRANSACTIONS = Listing("transactions", "Transactions, newest first", ROLES, TransactionFilters, _transactions, _COLUMNS)
