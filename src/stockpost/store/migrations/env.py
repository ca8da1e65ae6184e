"""Alembic's entry point. It runs inside the caller's transaction, under the write lock."""

from alembic import context

from stockpost.store.schema import whole_schema

context.configure(
    connection=context.config.attributes["connection"], target_metadata=whole_schema(), transactional_ddl=True
)
context.run_migrations()
