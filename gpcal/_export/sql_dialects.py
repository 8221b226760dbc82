"""The two dialects of the SQL export: SQLite's, and the one that DuckDB and PostgreSQL share.

A column may have any type, so most tests read it as text.
"""

from abc import ABC, abstractmethod

from gpcal._export.spellings import Spellings

NUMBER = "^ *[-+]?(([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity) *$"
SEPARATOR = r"[ \t\r\n]*,[ \t\r\n]*"
NUMERIC_TYPES = "'double', 'double precision', 'float', 'real', 'bigint', 'integer'"


class Dialect(ABC):
    @abstractmethod
    def column(self, name: str) -> str:
        """Return the user's column. A missing one must be an error."""

    @abstractmethod
    def is_number(self, cell: str) -> str: ...

    @abstractmethod
    def number(self, cell: str, may_be_boolean: bool = False) -> str:
        """Return a cell that `is_number` as a double, or null for NaN."""

    @abstractmethod
    def is_doubtful(self, text: str, spellings: Spellings) -> str:
        """Return the test of whether a text could be a rare spelling of a level."""

    @abstractmethod
    def cells(self, tables: dict[str, bool]) -> list[str]:
        """Return the queries that split tables into cells. Each name says whether it has text."""

    @abstractmethod
    def text_at(self, table: str, place: str) -> str:
        """Return the cell at a place from 1, or null beyond the last. Texts compare by bytes."""

    @abstractmethod
    def number_at(self, table: str, has_text: bool, place: str) -> str: ...

    @abstractmethod
    def step(self, columns: str, source: str | None) -> str:
        """Return a query that runs once for a row, however often a later one reads its columns."""


class SQLite(Dialect):
    """It has no arrays, so each cell becomes a row, which it indexes of its own accord."""

    def column(self, name: str) -> str:
        return quoted(name, "`")  # It would take an unknown name in double quotes for text.

    def is_number(self, cell: str) -> str:
        """SQLite finds a text equal to a number only if the whole text is that number."""
        text = f"LOWER(CAST({cell} AS TEXT))"
        is_whole_text = f"{text} = CAST({text} AS REAL)"
        is_infinite = f"ABS({self.number(cell)}) > 1e308"
        return f"(TYPEOF({cell}) IN ('real', 'integer') OR {is_whole_text} OR {is_infinite})"

    def number(self, cell: str, may_be_boolean: bool = False) -> str:
        return f"CAST({cell} AS REAL)"

    def is_doubtful(self, text: str, spellings: Spellings) -> str:
        globs = list(map(quoted, spellings.doubtful))
        globs.append("'*[' || CHAR(1, 45, 8, 10, 45, 31) || ']*'")  # control characters
        return "(" + " OR ".join(f"{text} GLOB {glob}" for glob in globs) + ")"

    def cells(self, tables: dict[str, bool]) -> list[str]:
        def of(table: str) -> str:
            text = f"REPLACE(REPLACE(REPLACE({table}, CHAR(9), ''), CHAR(10), ''), CHAR(13), '')"
            listed = f"""JSON_EACH('["' || REPLACE({text}, ',', '","') || '"]')"""
            columns = "key + 1 AS place, TRIM(value) AS cell, CAST(value AS REAL) AS number"
            return f"{table}_cells AS MATERIALIZED (SELECT {columns} FROM scorecard, {listed})"

        return list(map(of, tables))

    def text_at(self, table: str, place: str) -> str:
        return f"(SELECT cell FROM {table}_cells WHERE place = {place})"

    def number_at(self, table: str, has_text: bool, place: str) -> str:
        return f"(SELECT number FROM {table}_cells WHERE place = {place})"

    def step(self, columns: str, source: str | None) -> str:
        return f"SELECT{columns}" + f"\n  FROM {source} LIMIT 1 OFFSET 0" * bool(source)


class Standard(Dialect):
    """PostgreSQL compiles every branch of a query over many rows, so this one has few."""

    def column(self, name: str) -> str:
        return quoted(name, '"')

    def is_number(self, cell: str) -> str:
        is_numeric = f"CAST(PG_TYPEOF({cell}) AS TEXT) IN ({NUMERIC_TYPES})"
        return f"({is_numeric} OR LOWER(CAST({cell} AS TEXT)) ~ {quoted(NUMBER)})"

    def number(self, cell: str, may_be_boolean: bool = False) -> str:
        """PostgreSQL cannot cast a boolean to a number, even in a branch that it never takes."""
        cell = f"CAST({cell} AS TEXT)" if may_be_boolean else cell
        return f"NULLIF(CAST({cell} AS DOUBLE PRECISION), CAST('NaN' AS DOUBLE PRECISION))"

    def is_doubtful(self, text: str, spellings: Spellings) -> str:
        return f"{text} ~ {quoted(f'(?s)^({spellings.doubtful_regex()})$')}"

    def cells(self, tables: dict[str, bool]) -> list[str]:
        def of(table: str) -> str:
            array = f"REGEXP_SPLIT_TO_ARRAY({table}, {quoted(SEPARATOR)})"
            return array if tables[table] else f"CAST({array} AS DOUBLE PRECISION[])"

        columns = ",".join(f"\n    {of(table)} AS {table}" for table in tables)
        return [f"cells AS NOT MATERIALIZED (SELECT{columns}\n  FROM scorecard)"]

    def text_at(self, table: str, place: str) -> str:
        return f'{table}[{place}] COLLATE "C"'

    def number_at(self, table: str, has_text: bool, place: str) -> str:
        return f"CAST({table}[{place}] AS DOUBLE PRECISION)" if has_text else f"{table}[{place}]"

    def step(self, columns: str, source: str | None) -> str:
        """PostgreSQL does not merge a query that calls RANDOM into the next one."""
        return (
            f"SELECT{columns},\n    RANDOM() AS gpcal_fence"
            + f"\n  FROM {source}, cells" * bool(source)
        )


def in_either_dialect(for_sqlite: str, otherwise: str) -> str:
    """Return one expression, of which each database takes the other's part for a comment.

    DuckDB and PostgreSQL nest comments, and SQLite does not. Neither part may hold such a comment.
    """
    return (
        f"1e0\n/* For SQLite: /* */ * {for_sqlite}\n"
        f"-- For DuckDB and PostgreSQL:\n*/* {otherwise}\n-- */ 1e0\n"
    )


def quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the name {text!r}. Rename it, and fit again.")
    return mark + text.replace(mark, 2 * mark) + mark
