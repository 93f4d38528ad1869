"""The state file of a watch: which files have been answered, so that a restart passes them over."""

import logging
import os
import random
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sar_runtime.errors import SarError

_log = logging.getLogger(__name__)
Place = tuple[str, str]
"""A folder, relative to the watched one, and a name in it."""

_APPLICATION = b"SARw"
"""SQLite's application id, at byte 68, which tells our file from any other database."""
_SCHEMA = f"""
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA application_id = {int.from_bytes(_APPLICATION, "big")};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS job (text);
CREATE TABLE IF NOT EXISTS files (folder, name, content, changed, UNIQUE (folder, name));
"""
_RECENT = 1024
"""The newest rows are never swept: a reader may just have renamed their files."""


class Ledger:
    """One row for each answered file that is still below `root`, for one process at a time.

    `job` is whatever else the results depend on; rows made for another job are dropped. A row
    matches only the very version that was answered, so any doubt repeats a result and loses none.
    `output` is the descriptor that results are written to.
    """

    def __init__(self, path: Path, root: str, job: str, output: int | None = None) -> None:
        self._path, self._root = path, Path(root).resolve()
        if Path(os.path.realpath(path)).is_relative_to(self._root):
            raise SarError(f"keep the state file {path} outside the watched folder")
        _require_ours(path, output)
        is_file = output is not None and stat.S_ISREG(os.fstat(output).st_mode)
        self._log = output if is_file else None
        self._failing = False
        self._sweep_due = 0
        try:
            self._db = sqlite3.connect(path.absolute(), timeout=1)
        except sqlite3.Error as error:
            raise _unusable(path, error) from error
        try:
            self._begin(ascii((str(self._root), job)))
        except sqlite3.Error as error:
            self._db.close()
            raise _unusable(path, error) from error
        if self._log is not None:
            _end_line(self._log)

    def has(self, place: Place, facts: os.stat_result) -> bool:
        """Whether this version of the file has been answered."""
        with self._trying():
            return self._row(place) == _version(facts)
        return False

    def add(self, files: Iterable[tuple[Place, os.stat_result]]) -> None:
        """Record files whose results are written. The results reach the disk first."""
        with self._trying():
            if self._log is not None:
                os.fsync(self._log)
            for place, facts in files:
                self._put(place, facts)
            self._sweep()
            self._db.commit()
            self._failing = False

    def move(self, old: Place, new: Place) -> None:
        """Follow an answered file, unless it was also changed."""
        with self._trying(), suppress(FileNotFoundError):
            facts = self._root.joinpath(*new).stat()
            if (version := self._row(old)) and version[0] == _version(facts)[0]:
                self._put(new, facts)

    def move_folder(self, old: str, new: str) -> None:
        """Follow the files that are directly in a renamed folder."""
        with self._trying():
            statement = "UPDATE OR REPLACE files SET folder = ? WHERE folder = ?"
            self._db.execute(statement, _encoded((new, old)))

    def commit(self) -> None:
        """Make the moves last."""
        with self._trying():
            self._db.commit()

    def close(self) -> None:
        self.commit()
        self._db.close()

    def _begin(self, job: str) -> None:
        db = self._db
        db.executescript(_SCHEMA)
        if (earlier := db.execute("SELECT text FROM job").fetchone()) != (job,):
            db.execute("DELETE FROM files")
            db.execute("DELETE FROM job")
            db.execute("INSERT INTO job VALUES (?)", (job,))
            db.commit()
            if earlier:
                _log.info(
                    f"starting over: {self._path} was kept for another folder, model, "
                    "threshold or way of reading"
                )
        # From anywhere, so that short runs do not all sweep the same rows.
        (last,) = db.execute("SELECT max(rowid) FROM files").fetchone()
        self._swept = random.randint(0, last or 0)

    def _row(self, place: Place) -> tuple[str, int] | None:
        query = "SELECT content, changed FROM files WHERE folder = ? AND name = ?"
        version: tuple[str, int] | None = self._db.execute(query, _encoded(place)).fetchone()
        return version

    def _put(self, place: Place, facts: os.stat_result) -> None:
        row = (*_encoded(place), *_version(facts))
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?)", row)
        self._sweep_due += 4

    def _sweep(self) -> None:
        """Check four rows for each that was added, and drop those whose files have gone."""
        query = (
            "SELECT rowid, folder, name FROM files WHERE rowid > ? "
            "AND rowid <= (SELECT max(rowid) FROM files) - ? ORDER BY rowid LIMIT ?"
        )
        count, self._sweep_due = self._sweep_due, 0
        rows = self._db.execute(query, (self._swept, _RECENT, count)).fetchall()
        for row, *place in rows:
            self._swept = row
            if not os.path.lexists(self._root.joinpath(*map(os.fsdecode, place))):
                self._db.execute("DELETE FROM files WHERE rowid = ?", (row,))
        if len(rows) < count:
            self._swept = 0

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """A full disk or a damaged row costs repeats after a restart, and must not stop results."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._failing:
                _log.warning(f"cannot keep {self._path} ({error}): a restart will repeat results")
            self._failing = True


def _version(facts: os.stat_result) -> tuple[str, int]:
    """What a rename keeps, and the time of any change, which no copy or archive can set back."""
    return f"{facts.st_ino:x} {facts.st_size:x} {facts.st_mtime_ns:x}", facts.st_ctime_ns


def _encoded(names: Iterable[str]) -> tuple[bytes, ...]:
    return tuple(map(os.fsencode, names))


def _require_ours(path: Path, output: int | None) -> None:
    """An empty file is taken too, since a kill may leave one, unless results go to it."""
    if not path.exists():
        return
    if path.is_file() and (output is None or not os.path.samestat(path.stat(), os.fstat(output))):
        with path.open("rb") as file:
            head = file.read(72)
        if not head or (head.startswith(b"SQLite format 3\0") and head[68:] == _APPLICATION):
            return
    raise SarError(f"{path} is not a state file of a watch, and is left as it is: name another")


def _unusable(path: Path, error: sqlite3.Error) -> SarError:
    if "locked" in str(error):
        return SarError(f"another watch is using {path}: give each a state file of its own")
    if isinstance(error, sqlite3.OperationalError):
        return SarError(f"cannot write {path}: {error}")
    return SarError(f"{path} is damaged ({error}): delete it to start over")


def _end_line(log: int) -> None:
    """End the half line that a power cut may leave in a log, which would spoil the next result."""
    # The descriptor itself is not open for reading. An empty log has no last byte.
    with suppress(OSError), Path(f"/proc/self/fd/{log}").open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read() != b"\n":
            os.write(log, b"\n")
