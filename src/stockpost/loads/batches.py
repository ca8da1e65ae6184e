"""A batch: checked, then staged. Stock changes only if its load has applied already."""

from msgspec import json

from stockpost.loads import applying, late_news
from stockpost.loads.checking import CREATE_ALL, Checked, as_columns, check
from stockpost.loads.partners import find_settings, settings_in, unknown_partner
from stockpost.loads.records import OPEN, Load, open_load, save
from stockpost.rules.lines import unknown_warehouse
from stockpost.rules.load_messages import BatchHeader, ColumnBatch, Columns, FileBatch, LoadBatch
from stockpost.rules.messages import Arrival
from stockpost.rules.postings import Posting
from stockpost.rules.records import Record, Warehouse
from stockpost.rules.refusals import Refusal, together
from stockpost.rules.times import to_micros
from stockpost.store.journal import Journal
from stockpost.store.schema.loads import load_lots, load_rows


def stage(journal: Journal, message: LoadBatch | ColumnBatch, arrival: Arrival) -> Posting:
    load = open_load(journal, arrival.sender.name, message.group)
    if load.state not in OPEN and not _is_straggler(load, message, arrival):
        raise closed(load)
    if not load.batches:
        _begin(journal, load, message)
    partner = _partner(journal, message, load)
    _require_agreement(message, load, partner)

    errors: list[Refusal] = []
    settings = settings_in(journal, partner)
    columns = message.columns if isinstance(message, ColumnBatch) else as_columns(message.rows, errors)
    creates = isinstance(message, FileBatch) and message.create_parts
    stored = journal.books.warehouses[message.warehouse]
    if stored is None and not creates:
        errors.insert(0, unknown_warehouse(message.warehouse))
    warehouse = stored or Warehouse(message.warehouse, organization=_organization(columns))
    journal.books.write()  # parts that this commit has only just created
    checked = check(
        journal.link, columns, warehouse, settings, CREATE_ALL if creates else settings.unknown_parts, errors
    )
    if load.state == "applied":
        _require_unlisted(journal, load, checked)

    _join(load, message, partner, arrival, checked, len(columns.parts))
    # Where the last of repeated rows is kept, that is the last to arrive, not the last to be repaired.
    seq, batch = load.seq, load.batches if isinstance(message, FileBatch) else arrival.seq
    rows = [(seq, part, lot, state, batch, total) for (part, lot, state), total in checked.totals.items()]
    journal.insert(load_rows, rows)
    if checked.expiries:
        journal.link.upsert(load_lots, [(load.seq, *lot, day) for lot, day in checked.expiries.items()])
    _create_missing(journal, load, message, checked, None if stored else warehouse)
    if load.state == "applied":
        applying.date_lots(journal, load)
        late_news.recompute_covered(journal, load, list(checked.totals))
    save(journal, load)
    return Posting({"load": load.id, "group": load.group_id, "rows": len(columns.parts), "skipped": checked.skipped})


def _is_straggler(load: Load, message: BatchHeader, arrival: Arrival) -> bool:
    return load.takes_late_batch(arrival.seq) and message.warehouse == load.warehouse and message.apply


def _begin(journal: Journal, load: Load, message: LoadBatch | ColumnBatch) -> None:
    """A load shows its warehouse even if all of its batches fail. Only one that is staged binds the others."""
    load.warehouse = message.warehouse
    if isinstance(message, FileBatch):
        load.file, load.approvable = message.file, not message.dry_run
    save(journal, load)


def closed(load: Load) -> Refusal:
    return Refusal(
        "load_closed",
        "The load of group {group} is {state} already. Send a new picture under a new group id.",
        group=load.group_id,
        state=load.state,
    )


def _partner(journal: Journal, message: BatchHeader, load: Load) -> str:
    partner = message.partner or load.partner or load.sender
    if partner not in (load.sender, load.partner) and not find_settings(journal.link, [partner]):
        raise together([unknown_partner(partner)])
    return partner


def _require_agreement(message: BatchHeader, load: Load, partner: str) -> None:
    # An applied load's scope is the one that it ended up with, which need not be the one that was sent.
    scope = load.scope if load.state in OPEN and not load.decided_by else None
    for field, sent, earlier in (
        ("warehouse", message.warehouse, load.warehouse),
        ("partner", partner, load.partner),
        ("scope", message.scope, scope),
    ):
        if sent and earlier and sent != earlier:
            raise Refusal(
                "invalid_message",
                "This batch's {field} is {sent}, but the rest of its group says {earlier}.",
                field=field,
                sent=sent,
                earlier=earlier,
            )


def _require_unlisted(journal: Journal, load: Load, checked: Checked) -> None:
    journal.flush()
    keys = [(load.seq, *key) for key in checked.totals]
    if json.decode(journal.link.fetch(load_rows, ("load_seq", "part", "lot", "state"), keys, ("batch",))):
        raise closed(load)


def _join(
    load: Load, message: LoadBatch | ColumnBatch, partner: str, arrival: Arrival, checked: Checked, rows: int
) -> None:
    load.batches += 1
    load.rows += getattr(message, "items", None) or rows
    load.skipped += checked.skipped
    load.revision += 1
    if load.state == "applied":
        return
    load.warehouse, load.partner, load.scope = message.warehouse, partner, load.scope or message.scope
    if load.batches == 1 and load.eof_seq and load.wait_until and load.wait_until <= arrival.seq:
        load.wait_until += arrival.seq - load.eof_seq  # its EOF came long before, and the other batches may follow
    load.apply = load.apply and message.apply
    load.decided_by = None  # nobody has approved these rows
    states = {key[2] for key in checked.totals}.union(load.states)
    if isinstance(message, FileBatch):
        load.repeats = "sum"  # a file is one list, however it was sliced
        states.update(message.states)
    load.states = tuple(sorted(states))
    load.date(arrival.seq, to_micros(message.as_of) if message.as_of else None)


def _organization(columns: Columns) -> str | None:
    return next(filter(None, columns.organizations or ()), None)


def _create_missing(
    journal: Journal, load: Load, message: BatchHeader, checked: Checked, warehouse: Warehouse | None
) -> None:
    new: list[Record] = [*checked.new_parts, *([warehouse] if warehouse else [])]
    if new and isinstance(message, FileBatch) and message.dry_run:
        return
    journal.books.save(new)
    journal.created += [f"part/{part.number}" for part in checked.new_parts]
    if warehouse:
        journal.created.append(f"warehouse/{warehouse.code}")
