"""Column types that behave alike on SQLite and PostgreSQL."""

from typing import Any

from sqlalchemy import BigInteger, Column, ColumnElement, Index, Integer, MetaData, Text, text

metadata = MetaData()

# Byte order, so that both databases sort and page codes the same way.
Code = Text().with_variant(Text(collation="C"), "postgresql")
# Only INTEGER makes a SQLite key the row's own address.
Seq = BigInteger().with_variant(Integer(), "sqlite")


def required(name: str, type_: Any = Code) -> Column[Any]:
    return Column(name, type_, nullable=False)


def optional(name: str, type_: Any = Code) -> Column[Any]:
    return Column(name, type_)


def key(name: str, type_: Any = Code) -> Column[Any]:
    return Column(name, type_, primary_key=True, autoincrement=False)


def counter(name: str = "seq") -> Column[Any]:
    return Column(name, Seq, primary_key=True, autoincrement=True)


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """Hide a text column from its index, where a planner with no statistics might prefer that to the right one."""
    return column.concat("")


def partial_index(name: str, *columns: Any, where: str, unique: bool = False) -> Index:
    """A query uses it only if it repeats `where` word for word, or compares the column that must not be null."""
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))
