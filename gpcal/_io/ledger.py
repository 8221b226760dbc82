"""A private SQLite file beside a model or a monitor's state, which lists the rows that it counted.

Each entry belongs to one version of that file, by its checksum, and names the version before it.
An entry is committed first, and the file is replaced afterwards. So the file alone decides which
entries hold: after a kill between the two steps, or a return to an earlier file, the later entry
is simply not in its line. SQLite's own lock makes a second run wait.
"""

import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import numpy as np

from gpcal._io.seen_parts import Trail
from gpcal._io.seen_rows import Entry
from gpcal._storage.file import read_file
from gpcal._utils.files import write_atomically

SUFFIX = ".ledger"
VERSION = 1
ARRAYS = {"ids": "<u8", "scores": "<u8", "labels": "<u4", "is_counted": "?"}
FACTS = [name for name in Entry._fields if name not in ARRAYS]
TABLE = f"""CREATE TABLE IF NOT EXISTS versions (
    checksum TEXT PRIMARY KEY, parent TEXT, facts TEXT, private TEXT, {", ".join(ARRAYS)}
)"""


class Savable(Protocol):
    def save(self, path: Path) -> None: ...


class Ledger:
    """The ledger of the file at `path`, for as long as this process holds its lock."""

    def __init__(self, path: str, connection: sqlite3.Connection, is_writable: bool) -> None:
        self.path, self.connection, self.is_writable = path, connection, is_writable

    def checksum(self) -> str | None:
        """Return that of the file as it is now, if it exists."""
        return checksum_of(self.path) if os.path.isfile(self.path) else None

    def line(self, checksum: str | None) -> list[str]:
        """Return the checksums of a version and of those before it, as far as they are listed."""
        parents = dict(self.connection.execute("SELECT checksum, parent FROM versions"))
        found = []
        while checksum and checksum in parents:
            found.append(checksum)
            checksum = parents.pop(checksum)
        return found

    def parent(self) -> str | None:
        return self._field("parent", self.checksum())

    def private_state(self) -> str | None:
        """Return what the model needs to go on learning, but must not ship."""
        return self._field("private", self.checksum())

    def entries(self) -> list[Entry]:
        """Return those that the file holds, the latest first."""
        query = f"SELECT facts, {', '.join(ARRAYS)} FROM versions WHERE checksum = ?"
        entries = []
        for checksum in self.line(self.checksum()):
            facts, *blobs = self.connection.execute(query, [checksum]).fetchone()
            arrays = zip(ARRAYS, map(np.frombuffer, blobs, ARRAYS.values()), strict=True)
            entry = Entry(**json.loads(facts) | dict(arrays))
            entries.append(entry._replace(trail=Trail.from_json(entry.trail)))
        return entries

    def add(self, checksum: str, parent: str | None, entry: Entry, private: str | None) -> None:
        if checksum in self.line(parent):  # Nothing has changed.
            return
        facts = json.dumps({name: getattr(entry, name) for name in FACTS})
        blobs = [getattr(entry, name).astype(kind).tobytes() for name, kind in ARRAYS.items()]
        self.connection.execute(
            "UPDATE versions SET private = NULL WHERE checksum IS NOT ? AND private NOT NULL",
            [parent],
        )
        self._insert((checksum, parent, facts, private, *blobs))

    def copy_line(self, source: "Ledger") -> None:
        """Take over the entries of another file, from which this one's next version is made."""
        for checksum in source.line(source.checksum()):
            query = "SELECT * FROM versions WHERE checksum = ?"
            self._insert(source.connection.execute(query, [checksum]).fetchone())

    def drop_other_lines(self) -> None:
        """Delete the entries that the file as it is now does not hold."""
        try:
            kept = self.line(self.checksum())
        except ValueError:  # The file is damaged, or empty.
            kept = []
        listed = [row[0] for row in self.connection.execute("SELECT checksum FROM versions")]
        dropped = ([checksum] for checksum in set(listed) - set(kept))
        self.connection.executemany("DELETE FROM versions WHERE checksum = ?", dropped)

    def commit(self) -> None:
        self.connection.commit()

    def _insert(self, row: tuple[object, ...]) -> None:
        self.connection.execute(f"REPLACE INTO versions VALUES ({', '.join('?' * len(row))})", row)

    def _field(self, name: str, checksum: str | None) -> str | None:
        query = f"SELECT {name} FROM versions WHERE checksum = ?"
        return (self.connection.execute(query, [checksum]).fetchone() or [None])[0]


@contextmanager
def open_ledger(path: str, on_wait: Callable[[str], None], to_write: bool) -> Iterator[Ledger]:
    """Wait until no other run writes the file, and keep any from doing so until the block ends.

    A device has no ledger, and reading creates none. Both get an empty one in memory.
    """
    place = os.path.realpath(path) + SUFFIX
    is_device = os.path.exists(path) and not os.path.isfile(path)
    if is_device or not (to_write or os.path.exists(place)):
        place = ":memory:"
    else:
        with suppress(FileExistsError):
            os.close(os.open(place, os.O_CREAT | os.O_EXCL, 0o660))
    try:
        with closing(sqlite3.connect(place, timeout=0.5)) as connection:
            if not _lock(connection, to_write):
                on_wait(path)
                while not _lock(connection, to_write):
                    pass
            if connection.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise ValueError(f"A later release wrote {place}. Upgrade gpcal.")
            if to_write:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # It outlasts a commit.
                connection.execute(f"PRAGMA user_version = {VERSION}")
                connection.execute(TABLE)
            elif not connection.execute("SELECT * FROM sqlite_master").fetchone():
                connection.execute(TABLE.replace("TABLE", "TEMP TABLE"))
            yield Ledger(path, connection, to_write)
    except sqlite3.DatabaseError as error:
        raise ValueError(
            f"{place}, which lists the rows that were counted, cannot be used ({error}). Check the "
            "disk and its permissions, or restore it. If you delete it, those rows count as new."
        ) from None


def _lock(connection: sqlite3.Connection, to_write: bool) -> bool:
    """Try for half a second, so that a request to stop is still heard."""
    try:
        connection.execute("BEGIN EXCLUSIVE" if to_write else "BEGIN")
        connection.execute("SELECT * FROM sqlite_master").fetchall()
    except sqlite3.OperationalError as error:
        connection.rollback()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return True


def checksum_of(path: str | Path) -> str:
    return read_file(os.fspath(path))["checksum"]


def save_version(
    item: Savable,
    entry: Entry,
    target: Ledger,
    source: Ledger | None,
    private: str | None = None,
    previous: str | None = None,
) -> None:
    """Save `item` as the file of `target`, which then holds the rows of `source` and of `entry`.

    The file that it replaces is kept as `previous`, if that is given.
    """
    with tempfile.TemporaryDirectory() as folder:
        item.save(draft := Path(folder, "draft.json"))
        content, checksum = draft.read_bytes(), checksum_of(draft)
    parent = source.checksum() if source else None
    if source is None:
        target.drop_other_lines()
    elif source is not target:
        target.copy_line(source)
    # The source's ledger gets the entry too, since the new file may be moved into its place.
    for ledger in {target, source if source and source.is_writable else target}:
        ledger.add(checksum, parent, entry, private)
        ledger.commit()
    if previous and os.path.isfile(target.path):
        with write_atomically(previous, like=target.path) as file:
            file.write(Path(target.path).read_bytes())
    with write_atomically(target.path) as file:
        file.write(content)
