"""One open connection, with the bulk operations whose spelling depends on the database.

Rows cross to and from the driver as one JSON document or one COPY, never one call a row: each call into a driver
gives up the interpreter lock and has to win it back from the web server.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from itertools import chain, islice
from typing import Any

from msgspec import json
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    ColumnElement,
    Connection,
    CursorResult,
    Executable,
    Integer,
    LargeBinary,
    Select,
    Table,
    Text,
    func,
)

Names = tuple[str, ...]

_encode = json.Encoder().encode


class Link:
    """`keys` and `rows` hold one value for each named column; a single key column takes bare values."""

    dialect: str
    _gather: str
    _pack: str

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._driver: Any = connection.connection.driver_connection

    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def all(self, query: Executable, parameters: Any = None) -> Sequence[Any]:
        return self.execute(query, parameters).all()

    def one(self, query: Executable, parameters: Any = None) -> Any:
        return self.execute(query, parameters).first()

    def value(self, query: Executable, parameters: Any = None) -> Any:
        return self.execute(query, parameters).scalar()

    def stream(self, query: Executable, size: int = 10_000) -> Iterator[Sequence[Any]]:
        with self.connection.execute(query, execution_options={"yield_per": size}) as result:
            yield from result.partitions(size)

    def raw(self, sql: str) -> Any:
        """Run constant SQL straight on the driver, for the statements that every commit pays for."""
        return self._driver.execute(sql)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.raw("SAVEPOINT step")
        try:
            yield
        except Exception:
            self.raw("ROLLBACK TO SAVEPOINT step")
            raise
        self.raw("RELEASE SAVEPOINT step")

    def fetch(self, table: Table, by: Names, keys: Sequence[Any], columns: Names = ()) -> str:
        """The matching rows as a JSON array of arrays. `by` must lead an index."""
        return self._with(self._fetch_sql(table, by, columns), keys).fetchone()[0] or "[]"

    def fetch_rows(self, table: Table, by: Names, keys: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The same as tuples, for tables with binary columns."""
        rows: list[tuple[Any, ...]] = self._with(f"SELECT t.* FROM {self._matching(table, by)}", keys).fetchall()
        return rows

    def fetch_grouped(self, table: Table, by: str, keys: Sequence[Any], shared: Names) -> str:
        """As JSON, each distinct value of the `shared` columns, followed by the keys that have it."""
        return self._with(self._grouped_sql(table, by, shared), keys).fetchone()[0] or "[]"

    def upsert(self, table: Table, rows: Sequence[Any]) -> None:
        self._with(self._upsert_sql(table), rows)

    def upsert_from(self, table: Table, query: Select[*tuple[Any, ...]]) -> None:
        """`query` gives every column, and needs a WHERE clause for SQLite to parse what follows it."""
        statement = (
            import_module(f"sqlalchemy.dialects.{self.dialect}").insert(table).from_select(table.c.keys(), query)
        )
        changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        self.execute(statement.on_conflict_do_update(index_elements=table.primary_key.columns, set_=changes))

    def update(self, table: Table, columns: Names, rows: Sequence[Any]) -> None:
        """Each row is the primary key, then the new values of `columns`."""
        self._with(self._update_sql(table, columns), rows)

    def delete(self, table: Table, by: Names, keys: Sequence[Any]) -> None:
        self._with(f"DELETE FROM {table.name} WHERE ({_listed(by)}) IN ({self._unpacked(table, by)})", keys)

    def insert(self, table: Table, rows: Iterable[Sequence[Any]], columns: Names = ()) -> None:
        """Without `columns`, each row has all but a counter."""
        raise NotImplementedError

    def gather(self, *columns: ColumnElement[Any]) -> ColumnElement[Any]:
        """An aggregate: all of a query's rows as one JSON array of arrays."""
        return getattr(func, self._gather)(getattr(func, self._pack)(*columns)).cast(Text)  # type: ignore[no-any-return]

    @classmethod
    def gathered(cls, columns: str) -> str:
        """The same in SQL text."""
        return f"CAST({cls._gather}({cls._pack}({columns})) AS TEXT)"

    @classmethod
    def nested(cls, column: str) -> str:
        """A JSON column as part of a larger document, not as a string in it."""
        return column

    def expect_large_sets(self) -> None:
        """Say that this transaction's queries work on whole loads, not on a few keys."""

    def _with(self, sql: str, document: Sequence[Any]) -> Any:
        return self._driver.execute(sql, (_encode(document).decode(),))

    @classmethod
    def _unpacked(cls, table: Table, columns: Names) -> str:
        """A query for the rows of the JSON parameter."""
        raise NotImplementedError

    @classmethod
    def _matching(cls, table: Table, by: Names) -> str:
        """A join that probes `table`, as `t`, once for each key, whatever the planner believes of its size."""
        raise NotImplementedError

    @classmethod
    @cache
    def _fetch_sql(cls, table: Table, by: Names, columns: Names) -> str:
        picks = {f't."{name}"': isinstance(table.c[name].type, JSON) for name in columns or table.c.keys()}
        listed = ", ".join(cls.nested(pick) if is_json else pick for pick, is_json in picks.items())
        return f"SELECT {cls.gathered(listed)} FROM {cls._matching(table, by)}"

    @classmethod
    @cache
    def _grouped_sql(cls, table: Table, by: str, shared: Names) -> str:
        values = ", ".join(
            f'CAST(t."{n}" AS TEXT)' if isinstance(table.c[n].type, JSON) else f't."{n}"' for n in shared
        )
        groups = f'SELECT {cls._pack}({values}, {cls._gather}(t."{by}")) AS g FROM {cls._matching(table, (by,))}'
        return f"SELECT CAST({cls._gather}({cls.nested('g')}) AS TEXT) FROM ({groups} GROUP BY {values}) AS groups"

    @classmethod
    @cache
    def _upsert_sql(cls, table: Table) -> str:
        columns, keys = tuple(table.c.keys()), tuple(table.primary_key.columns.keys())
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in columns if name not in keys)
        return (
            f"INSERT INTO {table.name} ({_listed(columns)}) {cls._unpacked(table, columns)} WHERE true "
            f"ON CONFLICT ({_listed(keys)}) DO UPDATE SET {changes}"
        )

    @classmethod
    @cache
    def _update_sql(cls, table: Table, columns: Names) -> str:
        keys = tuple(table.primary_key.columns.keys())
        changes = ", ".join(f'"{name}" = k."{name}"' for name in columns)
        source = cls._unpacked(table, keys + columns)
        return f"UPDATE {table.name} AS t SET {changes} FROM ({source}) AS k WHERE {_equal(keys)}"


class SqliteLink(Link):
    dialect = "sqlite"
    _gather = "json_group_array"
    _pack = "json_array"

    def insert(self, table: Table, rows: Iterable[Sequence[Any]], columns: Names = ()) -> None:
        columns = columns or _given_columns(table)
        width = len(columns)
        values = chain.from_iterable(rows)
        while some := list(islice(values, 3000 // width * width)):
            self._driver.execute(_insert_sql(table, columns, len(some) // width), some)

    @classmethod
    @cache
    def _unpacked(cls, table: Table, columns: Names) -> str:
        picks = ["value"] if len(columns) == 1 else [f"json_extract(value, '$[{i}]')" for i in range(len(columns))]
        named = ", ".join(f'{pick} AS "{name}"' for pick, name in zip(picks, columns, strict=True))
        return f"SELECT {named} FROM json_each(?)"

    @classmethod
    @cache
    def _matching(cls, table: Table, by: Names) -> str:
        return f"({cls._unpacked(table, by)}) AS k CROSS JOIN {table.name} AS t ON {_equal(by)}"

    @classmethod
    def nested(cls, column: str) -> str:
        return f"json({column})"


class PostgresLink(Link):
    dialect = "postgresql"
    _gather = "json_agg"
    _pack = "json_build_array"

    def insert(self, table: Table, rows: Iterable[Sequence[Any]], columns: Names = ()) -> None:
        columns = columns or _given_columns(table)
        with self._driver.cursor().copy(f"COPY {table.name} ({_listed(columns)}) FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(_postgres_types(table, columns))
            for row in rows:
                copy.write_row(row)

    def expect_large_sets(self) -> None:
        self.raw("SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10min'")

    @classmethod
    @cache
    def _unpacked(cls, table: Table, columns: Names) -> str:
        types = _postgres_types(table, columns)
        if len(columns) == 1:
            return f'SELECT v::{types[0]} AS "{columns[0]}" FROM json_array_elements_text(%s::json) AS v'
        picks = (f'(v->>{i})::{kind} AS "{name}"' for i, (name, kind) in enumerate(zip(columns, types, strict=True)))
        return f"SELECT {', '.join(picks)} FROM jsonb_array_elements(%s::jsonb) AS v"

    @classmethod
    @cache
    def _matching(cls, table: Table, by: Names) -> str:
        probe = f"SELECT * FROM {table.name} AS t WHERE {_equal(by)} OFFSET 0"
        return f"({cls._unpacked(table, by)}) AS k CROSS JOIN LATERAL ({probe}) AS t"


def _listed(columns: Names) -> str:
    return ", ".join(f'"{name}"' for name in columns)


def _equal(columns: Names) -> str:
    return " AND ".join(f't."{name}" = k."{name}"' for name in columns)


@cache
def _given_columns(table: Table) -> Names:
    return tuple(column.name for column in table.c if column.autoincrement is not True)


@lru_cache(maxsize=512)
def _insert_sql(table: Table, columns: Names, count: int) -> str:
    row = f"({','.join('?' * len(columns))})"
    return f"INSERT INTO {table.name} ({_listed(columns)}) VALUES {','.join([row] * count)}"


@cache
def _postgres_types(table: Table, columns: Names) -> list[str]:
    names = {BigInteger: "int8", Integer: "int4", Boolean: "bool", LargeBinary: "bytea", JSON: "json"}
    return [names.get(type(table.c[name].type), "text") for name in columns]
