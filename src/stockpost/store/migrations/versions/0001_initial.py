"""The first schema. It is spelled out, so that later changes to store/schema/ cannot alter what it builds."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, CheckConstraint, Column, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None

_CODE = Text().with_variant(Text(collation="C"), "postgresql")
_SEQ = BigInteger().with_variant(Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "senders",
        Column("name", _CODE, primary_key=True),
        Column("role", _CODE, nullable=False),
        Column("workshops", JSON, nullable=False),
        Column("disabled", Boolean, nullable=False),
    )
    op.create_table(
        "api_keys",
        Column("id", _CODE, primary_key=True),
        Column("sender", _CODE, nullable=False),
        Column("digest", _CODE, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("revoked_at", BigInteger),
    )
    op.create_index("api_keys_by_digest", "api_keys", ["digest"], unique=True)
    op.create_table("partners", Column("name", _CODE, primary_key=True), Column("settings", JSON, nullable=False))
    op.create_table(
        "endpoints",
        Column("id", _CODE, primary_key=True),
        Column("partner", _CODE, nullable=False),
        Column("kind", _CODE, nullable=False),
        Column("url", Text, nullable=False),
        Column("events", JSON, nullable=False),
        Column("echo", Boolean, nullable=False),
        Column("paused", Boolean, nullable=False),
        Column("created_at", BigInteger, nullable=False),
        Column("disabled", Boolean, nullable=False),
        Column("settings", JSON, nullable=False),
        Column("sealed", Text, nullable=False),
        Column("revision", BigInteger, nullable=False),
        Column("test_seq", BigInteger),
    )
    op.create_table(
        "couriers",
        Column("endpoint", _CODE, primary_key=True),
        Column("lease", _CODE),
        Column("lease_until", BigInteger, nullable=False),
        Column("succeeded_at", BigInteger),
        Column("failed_at", BigInteger),
        Column("problem", Text),
        Column("polled_at", BigInteger),
        Column("polling_problem", Text),
        Column("reconciled_at", BigInteger),
    )
    op.create_table(
        "bills",
        Column("seq", _SEQ, primary_key=True, autoincrement=False),
        Column("endpoint", _CODE, nullable=False),
        Column("state", Text, nullable=False),
        Column("result", _CODE, nullable=False),
        Column("failures", Integer, nullable=False),
    )
    op.create_index("bills_by_result", "bills", ["endpoint", "result", "seq"])
    op.create_table(
        "receive_orders",
        Column("number", _CODE, primary_key=True),
        Column("warehouse", _CODE, nullable=False),
        Column("state", _CODE, nullable=False),
        Column("lines", JSON, nullable=False),
        Column("version", BigInteger),
        Column("created_at", BigInteger, nullable=False),
        Column("described_at", BigInteger, nullable=False),
        Column("supplier", Text),
        Column("tolerance", BigInteger, nullable=False),
    )
    op.create_index("receive_orders_by_state", "receive_orders", ["state", "number"])
    op.create_index("receive_orders_by_warehouse", "receive_orders", ["warehouse", "number"])
    op.create_table(
        "shipping_orders",
        Column("number", _CODE, primary_key=True),
        Column("warehouse", _CODE, nullable=False),
        Column("state", _CODE, nullable=False),
        Column("lines", JSON, nullable=False),
        Column("version", BigInteger),
        Column("created_at", BigInteger, nullable=False),
        Column("described_at", BigInteger, nullable=False),
        Column("carrier", _CODE, nullable=False),
        Column("ship_to", Text),
        Column("require_stock", Boolean, nullable=False),
        Column("tracking_numbers", JSON, nullable=False),
    )
    op.create_index("shipping_orders_by_state", "shipping_orders", ["state", "number"])
    op.create_index("shipping_orders_by_warehouse", "shipping_orders", ["warehouse", "number"])
    op.create_table(
        "work_orders",
        Column("number", _CODE, primary_key=True),
        Column("part", _CODE, nullable=False),
        Column("workshop", _CODE, nullable=False),
        Column("warehouse", _CODE, nullable=False),
        Column("planned", BigInteger, nullable=False),
        Column("tolerance", BigInteger, nullable=False),
        Column("version", BigInteger),
        Column("created_at", BigInteger, nullable=False),
        Column("described_at", BigInteger, nullable=False),
        Column("state", _CODE, nullable=False),
        Column("started", BigInteger, nullable=False),
        Column("wip", BigInteger, nullable=False),
        Column("completed", BigInteger, nullable=False),
        Column("scrap", BigInteger, nullable=False),
        Column("held", BigInteger, nullable=False),
        CheckConstraint("wip >= 0 AND completed >= 0 AND scrap >= 0 AND held >= 0", name="work_order_not_negative"),
        sqlite_with_rowid=False,
    )
    op.create_index("work_orders_by_state", "work_orders", ["state", "number"])
    op.create_table(
        "holds",
        Column("id", _CODE, primary_key=True),
        Column("work_order", _CODE, nullable=False),
        Column("workshop", _CODE, nullable=False),
        Column("part", _CODE, nullable=False),
        Column("lot", _CODE, nullable=False),
        Column("quantity", BigInteger, nullable=False),
        Column("operator", _CODE, nullable=False),
        Column("held_at", BigInteger, nullable=False),
        Column("state", _CODE, nullable=False),
        Column("decided_by", _CODE),
    )
    _partial_index("holds_open", "holds", ["held_at"], "state = 'open'")
    op.create_table(
        "confirmations",
        Column("workshop", _CODE, primary_key=True),
        Column("number", _CODE, primary_key=True),
        Column("work_order", _CODE, nullable=False),
        Column("transaction_seq", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "loads",
        Column("seq", _SEQ, primary_key=True, autoincrement=False),
        Column("id", _CODE, nullable=False),
        Column("sender", _CODE, nullable=False),
        Column("group_id", _CODE, nullable=False),
        Column("state", _CODE, nullable=False),
        Column("reason", _CODE),
        Column("file", _CODE),
        Column("partner", _CODE),
        Column("warehouse", _CODE),
        Column("scope", _CODE),
        Column("as_of", BigInteger),
        Column("as_of_stated", Boolean, nullable=False),
        Column("states", JSON, nullable=False),
        Column("apply", Boolean, nullable=False),
        Column("approvable", Boolean, nullable=False),
        Column("repeats", _CODE),
        Column("batches", Integer, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("skipped", BigInteger, nullable=False),
        Column("dismissed", Integer, nullable=False),
        Column("first_stray", BigInteger),
        Column("first_batch_at", BigInteger),
        Column("last_batch_at", BigInteger, nullable=False),
        Column("eof_seq", BigInteger),
        Column("expected_batches", BigInteger),
        Column("expected_rows", BigInteger),
        Column("wait_until", BigInteger),
        Column("due_at", BigInteger),
        Column("overdue", Boolean, nullable=False),
        Column("decided_by", _CODE),
        Column("note", Text),
        Column("revision", Integer, nullable=False),
        Column("comparison", BigInteger),
        Column("counts", JSON, nullable=False),
        Column("applied_at", BigInteger),
        Column("cleared", Boolean, nullable=False),
    )
    op.create_index("loads_applied_by_warehouse", "loads", ["warehouse", "applied_at"])
    op.create_index("loads_by_application", "loads", ["applied_at"])
    op.create_index("loads_by_group", "loads", ["group_id", "sender"], unique=True)
    op.create_index("loads_by_picture", "loads", ["warehouse", "as_of"])
    op.create_index("loads_by_state", "loads", ["state", "seq"])
    _partial_index("loads_uncleared", "loads", ["seq"], "NOT cleared")
    op.create_table(
        "load_rows",
        Column("load_seq", BigInteger, primary_key=True, autoincrement=False),
        Column("part", _CODE, primary_key=True),
        Column("lot", _CODE, primary_key=True),
        Column("state", _CODE, primary_key=True),
        Column("batch", BigInteger, primary_key=True, autoincrement=False),
        Column("quantity", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "load_lots",
        Column("load_seq", BigInteger, primary_key=True, autoincrement=False),
        Column("part", _CODE, primary_key=True),
        Column("lot", _CODE, primary_key=True),
        Column("expires_on", _CODE, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "comparisons",
        Column("seq", _SEQ, primary_key=True, autoincrement=False),
        Column("load_seq", BigInteger, nullable=False),
    )
    op.create_table(
        "differences",
        Column("comparison", BigInteger, primary_key=True, autoincrement=False),
        Column("part", _CODE, primary_key=True),
        Column("lot", _CODE, primary_key=True),
        Column("state", _CODE, primary_key=True),
        Column("book", BigInteger, nullable=False),
        Column("picture", BigInteger),
        Column("newer", BigInteger, nullable=False),
        Column("level", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("note", _CODE),
        sqlite_with_rowid=False,
    )
    op.create_index("differences_by_size", "differences", ["comparison", "size"])
    _partial_index("differences_noted", "differences", ["comparison", "note"], "note IS NOT NULL")
    op.create_table(
        "passwords",
        Column("sender", _CODE, primary_key=True),
        Column("hash", Text, nullable=False),
        Column("set_at", BigInteger, nullable=False),
    )
    op.create_table(
        "sessions",
        Column("digest", _CODE, primary_key=True),
        Column("sender", _CODE, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    )
    op.create_index("sessions_by_expiry", "sessions", ["expires_at"])
    op.create_index("sessions_by_sender", "sessions", ["sender"])
    op.create_table(
        "parts",
        Column("number", _CODE, primary_key=True),
        Column("description", Text, nullable=False),
        Column("unit", _CODE, nullable=False),
        Column("decimals", Integer, nullable=False),
        Column("packs", JSON, nullable=False),
        Column("lot_tracked", Boolean, nullable=False),
        Column("version", BigInteger),
        Column("described_at", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "warehouses",
        Column("code", _CODE, primary_key=True),
        Column("name", Text, nullable=False),
        Column("organization", _CODE),
        Column("described_at", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "carriers",
        Column("code", _CODE, primary_key=True),
        Column("name", Text, nullable=False),
        Column("described_at", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "workshops",
        Column("code", _CODE, primary_key=True),
        Column("name", Text, nullable=False),
        Column("described_at", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "lots",
        Column("part", _CODE, primary_key=True),
        Column("lot", _CODE, primary_key=True),
        Column("expires_on", _CODE, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "positions",
        Column("warehouse", _CODE, primary_key=True),
        Column("part", _CODE, primary_key=True),
        Column("lot", _CODE, primary_key=True),
        Column("state", _CODE, primary_key=True),
        Column("quantity", BigInteger, nullable=False),
        CheckConstraint("quantity >= 0 AND quantity < 1000000000000000000", name="position_in_range"),
        postgresql_with={"fillfactor": 80},
        sqlite_with_rowid=False,
    )
    op.create_table(
        "commitments",
        Column("warehouse", _CODE, primary_key=True),
        Column("part", _CODE, primary_key=True),
        Column("quantity", BigInteger, nullable=False),
        CheckConstraint("quantity >= 0", name="commitment_not_negative"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ledger",
        Column("seq", _SEQ, primary_key=True, autoincrement=True),
        Column("transaction_seq", BigInteger, nullable=False),
        Column("account", _CODE, nullable=False),
        Column("warehouse", _CODE),
        Column("part", _CODE, nullable=False),
        Column("lot", _CODE, nullable=False),
        Column("quantity", BigInteger, nullable=False),
        Column("balance", BigInteger),
        Column("line", _CODE),
        Column("kind", _CODE),
        Column("document", _CODE),
        Column("workshop", _CODE),
        Column("sender", _CODE, nullable=False),
        Column("occurred_at", BigInteger, nullable=False),
        Column("recorded_at", BigInteger, nullable=False),
        Column("load_seq", BigInteger),
    )
    _partial_index("ledger_by_lot", "ledger", ["lot", "seq"], "lot != ''")
    _partial_index(
        "ledger_by_occurrence", "ledger", ["warehouse", "occurred_at"], "warehouse IS NOT NULL AND load_seq IS NULL"
    )
    op.create_index("ledger_by_part", "ledger", ["part", "seq"])
    op.create_index("ledger_by_transaction", "ledger", ["transaction_seq"])
    _partial_index("ledger_by_warehouse", "ledger", ["warehouse", "seq"], "warehouse IS NOT NULL")
    op.create_table(
        "reversals",
        Column("reversed_seq", _SEQ, primary_key=True, autoincrement=False),
        Column("transaction_id", _CODE, nullable=False),
    )
    op.create_table(
        "tallies",
        Column("slot", _SEQ, primary_key=True, autoincrement=False),
        Column("received", BigInteger, nullable=False),
        Column("refused", BigInteger, nullable=False),
        Column("through", BigInteger, nullable=False),
    )
    op.create_table(
        "transactions",
        Column("seq", _SEQ, primary_key=True, autoincrement=False),
        Column("id", _CODE, nullable=False),
        Column("type", _CODE, nullable=False),
        Column("status", _CODE, nullable=False),
        Column("sender", _CODE, nullable=False),
        Column("key", _CODE),
        Column("document", _CODE),
        Column("reference", _CODE),
        Column("workshop", _CODE),
        Column("format", _CODE, nullable=False),
        Column("result", Text),
        Column("code", _CODE),
        Column("error", Text),
        Column("editor", _CODE),
        Column("attempts", Integer, nullable=False),
        Column("parent", BigInteger),
        Column("endpoint", _CODE),
        Column("portion", _CODE),
        Column("due_at", BigInteger),
        Column("doubt_since", BigInteger),
        Column("booked_at", BigInteger),
        Column("payload", LargeBinary, nullable=False),
    )
    _partial_index(
        "batches_unsettled", "transactions", ["sender", "document"], "type = 'load.batch' AND status != 'completed'"
    )
    _partial_index("deliveries_booked", "transactions", ["endpoint", "seq"], "booked_at IS NOT NULL AND key IS NULL")
    _partial_index("deliveries_by_booking", "transactions", ["endpoint", "booked_at", "seq"], "endpoint IS NOT NULL")
    _partial_index("messages_by_sender", "transactions", ["sender", "seq"], "endpoint IS NULL")
    _partial_index(
        "senders_awaiting_turn",
        "transactions",
        ["sender", "seq"],
        "status = 'queued_for_processing' AND endpoint IS NULL",
    )
    _partial_index(
        "transactions_awaiting_turn", "transactions", ["seq"], "status = 'queued_for_processing' AND endpoint IS NULL"
    )
    _partial_index("transactions_by_code", "transactions", ["code", "seq"], "code IS NOT NULL")
    op.create_index("transactions_by_document", "transactions", ["document", "seq"])
    _partial_index("transactions_by_key", "transactions", ["key", "sender"], "key IS NOT NULL", unique=True)
    _partial_index("transactions_by_parent", "transactions", ["parent"], "parent IS NOT NULL")
    _partial_index("transactions_by_reference", "transactions", ["reference", "seq"], "reference IS NOT NULL")
    op.create_index("transactions_by_type", "transactions", ["type", "seq"])
    _partial_index("transactions_by_workshop", "transactions", ["workshop", "seq"], "workshop IS NOT NULL")
    _partial_index(
        "transactions_fixed", "transactions", ["seq"], "attempts > 1 AND status = 'completed' AND endpoint IS NULL"
    )
    _partial_index("transactions_unfinished", "transactions", ["status", "seq"], "status != 'completed'")
    op.create_table(
        "history",
        Column("seq", _SEQ, primary_key=True, autoincrement=True),
        Column("transaction_seq", BigInteger, nullable=False),
        Column("at", BigInteger, nullable=False),
        Column("event", _CODE, nullable=False),
        Column("status", _CODE, nullable=False),
        Column("actor", _CODE),
        Column("facts", Text),
        Column("payload", LargeBinary),
    )
    op.create_index("history_by_transaction", "history", ["transaction_seq"])
    op.create_table(
        "causes",
        Column("transaction_seq", BigInteger, primary_key=True, autoincrement=False),
        Column("code", _CODE, primary_key=True),
        Column("value", _CODE, primary_key=True),
        Column("awaits", _CODE),
        sqlite_with_rowid=False,
    )
    _partial_index("causes_by_awaited", "causes", ["awaits"], "awaits IS NOT NULL")
    op.create_index("causes_by_value", "causes", ["code", "value"])
    op.create_table(
        "audit",
        Column("seq", _SEQ, primary_key=True, autoincrement=True),
        Column("at", BigInteger, nullable=False),
        Column("code", _CODE, nullable=False),
        Column("sender", _CODE, nullable=False),
        Column("workshop", _CODE),
        Column("document", _CODE),
        Column("key", _CODE),
        Column("transaction_id", _CODE),
        Column("detail", Text, nullable=False),
    )
    op.create_index("audit_by_code", "audit", ["code", "seq"])
    op.create_index("audit_by_document", "audit", ["document", "seq"])
    op.create_index("audit_by_sender", "audit", ["sender", "seq"])
    op.create_index("audit_by_time", "audit", ["at"])
    _guard_ledger()


def _partial_index(name: str, table: str, columns: list[str], where: str, unique: bool = False) -> None:
    op.create_index(name, table, columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def _guard_ledger() -> None:
    refusal = "the ledger is never edited; reverse the movement instead"
    if op.get_bind().dialect.name == "sqlite":
        for action in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER ledger_no_{action} BEFORE {action} ON ledger "
                f"BEGIN SELECT RAISE(ABORT, '{refusal}'); END"
            )
        return
    op.execute(f"CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{refusal}'; END $$")
    op.execute(
        "CREATE TRIGGER ledger_no_edit BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger "
        "FOR EACH STATEMENT EXECUTE FUNCTION refuse_edit()"
    )
