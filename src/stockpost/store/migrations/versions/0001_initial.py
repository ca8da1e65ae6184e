"""The first schema."""

from alembic import op

from stockpost.store.schema import whole_schema

revision = "0001"
down_revision = None


def upgrade() -> None:
    whole_schema().create_all(op.get_bind())
    _guard_ledger()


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
