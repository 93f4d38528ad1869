"""Report each file below a folder once, after its writer has finished. Linux only (inotify)."""

import errno
import heapq
import logging
import math
import os
import signal
import stat
import sys
import time
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sar_runtime.chips import is_litter
from sar_runtime.errors import SarError
from sar_runtime.streams.uploads import delivers

if TYPE_CHECKING:
    from sar_runtime.streams.ledger import Ledger

_log = logging.getLogger(__name__)
QUIET = 5.0
"""Seconds that a file must rest if it is empty, or if nothing shows that its writer is done."""
_RETRY = 0.25
_REMEMBERED = 2**15
"""Twice the kernel's default queue, which bounds how late a second report of a file can come."""

_Key = tuple[int, str]
"""A folder's watch descriptor and a name in it, which stays true when the folder is renamed."""


class FolderWatch:
    """Iterate for lists of at most `batch` finished files, those present at the start included.

    A file is finished when nobody has it open for writing and it has rested for `settle` seconds.
    Those that `ledger` holds are passed over, and counted in `passed`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        settle: float = 0.1,
        batch: int = 32,
        ledger: "Ledger | None" = None,
    ) -> None:
        if sys.platform != "linux":
            raise SarError("watching needs Linux: elsewhere, send paths to standard input")
        from inotify_simple import INotify, flags

        self._settle, self._batch, self._flags = settle, batch, flags
        self._root = os.fspath(root)
        self._ledger = ledger
        self.passed = 0
        # Each watch's folder, relative to the root.
        self._folders: dict[int, str] = {}
        # For each waiting file, how long it must rest if the kernel cannot say who writes to it.
        self._waiting: dict[_Key, float] = {}
        self._due: list[tuple[float, _Key]] = []
        self._reported: OrderedDict[int, None] = OrderedDict()
        self._latest: dict[str, tuple[_Key, os.stat_result]] = {}
        self._missing: dict[_Key, bool] = {}
        # By a rename's cookie, the place that a file left, or None if it was still waiting.
        self._renamed: dict[int, tuple[str, str] | None] = {}
        self._caught_up = time.time()
        self._inotify = INotify()
        try:
            self._add_tree("")
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[list[str]]:
        while True:
            if files := self.poll():
                yield files

    def poll(self, timeout: float | None = None) -> list[str]:
        """Wait for news, at most `timeout` seconds, and return the files that are finished."""
        waits = [] if timeout is None else [timeout]
        waits += [due - time.monotonic() for due, _ in self._due[:1]]
        events = self._inotify.read(max(0, math.ceil(min(waits) * 1e3)) if waits else None)
        read_at = time.time()
        for event in events:
            self._take(*event)
        if self._ledger:
            self._ledger.commit()
        self._caught_up = read_at
        self._latest.clear()
        files: list[str] = []
        now = time.monotonic()
        while self._due and self._due[0][0] <= now and len(files) < self._batch:
            _, key = heapq.heappop(self._due)
            if key in self._waiting and (path := self._finished(key)):
                files.append(path)
        return files

    def retract(self, path: str) -> None:
        """Take back a file of the latest list that moved before it could be read."""
        key, facts = self._latest.pop(path)
        self._reported.pop(_version(key, facts), None)
        self._expect(key, 0)

    def record(self, paths: Iterable[str]) -> None:
        """Enter in the ledger these files of the latest list, whose results are written."""
        if self._ledger:
            files = (self._latest[path] for path in paths)
            self._ledger.add((self._place(key), facts) for key, facts in files)

    def close(self) -> None:
        self._inotify.close()

    def _place(self, key: _Key) -> tuple[str, str]:
        return self._folders[key[0]], key[1]

    def _add_tree(self, top: str, changed_since: float = math.inf) -> None:
        """Watch a folder and all below it, at any depth. Only the root must be there."""
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                folders += self._add(folder, changed_since)
            except OSError as error:
                if not folder:
                    raise
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    _log.warning(f"cannot watch {error.filename}: {error.strerror}")

    def _add(self, folder: str, changed_since: float) -> list[str]:
        """Watch a folder, then list it, so that no file falls between the two. Gives subfolders.

        In a folder that is watched already, only files changed since the given time are new.
        """
        path = str(Path(self._root, folder))
        flags = self._flags
        mask = (
            flags.CLOSE_WRITE | flags.CREATE | flags.MOVED_FROM | flags.MOVED_TO | flags.MOVE_SELF
        )
        try:
            watch: int = self._inotify.add_watch(path, mask | flags.ONLYDIR)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise SarError(f"cannot watch {path}: raise fs.inotify.max_user_watches") from None
            raise OSError(error.errno, error.strerror, path) from None
        earlier = self._folders.get(watch)
        self._folders[watch] = folder
        if self._ledger and earlier is not None and earlier != folder:
            self._ledger.move_folder(earlier, folder)
        below = []
        with os.scandir(path) as entries:
            for entry in entries:
                if is_litter(entry.name):
                    continue
                with suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        below.append(str(Path(folder, entry.name)))
                    elif earlier is None or entry.stat().st_ctime >= changed_since:
                        self._find((watch, entry.name), entry)
        return below

    def _find(self, key: _Key, entry: os.DirEntry[str]) -> None:
        with suppress(OSError):
            if self._ledger and self._ledger.has(self._place(key), entry.stat()):
                self.passed += 1
                return
        self._expect(key, QUIET)

    def _take(self, watch: int, mask: int, cookie: int, name: str) -> None:
        flags, key = self._flags, (watch, name)
        if mask & flags.Q_OVERFLOW:
            _log.warning("file events were lost, so the watched folder is listed again")
            self._add_tree("", self._caught_up - 1)
        elif mask & (flags.IGNORED | flags.MOVE_SELF):
            if self._folders.get(watch) == "":
                raise SarError(f"the watched folder {self._root} was removed, moved or unmounted")
            if mask & flags.IGNORED:
                self._folders.pop(watch, None)
        elif watch not in self._folders:
            return
        elif mask & flags.MOVED_FROM:
            # The two halves of a rename come close together, or the file has left for good.
            if len(self._renamed) > 64:
                del self._renamed[next(iter(self._renamed))]
            self._missing.pop(key, None)
            was_waiting = self._waiting.pop(key, None) is not None
            self._renamed[cookie] = None if was_waiting else self._place(key)
        elif mask & flags.ISDIR:
            # A folder that was out of sight kept its watch, and may have gained files meanwhile.
            old = self._renamed.pop(cookie, None)
            since = math.inf if not cookie or (old and not is_litter(old[1])) else 0
            if not is_litter(name):
                self._add_tree(str(Path(*self._place(key))), since)
        elif mask & flags.CREATE:
            self._expect(key, math.inf)
        elif (old := self._renamed.pop(cookie, None)) is None or delivers(old[1], name):
            self._expect(key, 0)
        elif self._ledger:
            self._ledger.move(old, self._place(key))

    def _expect(self, key: _Key, patience: float, delay: float | None = None) -> None:
        if not is_litter(key[1]):
            if key not in self._waiting:
                due = time.monotonic() + (self._settle if delay is None else delay)
                heapq.heappush(self._due, (due, key))
            self._waiting[key] = patience

    def _finished(self, key: _Key) -> str | None:
        """The file's path if it is finished and new. Otherwise it waits on, or is forgotten."""
        patience = self._waiting.pop(key)
        was_missing = self._missing.pop(key, False)
        try:
            path = Path(self._root, *self._place(key))
            if not stat.S_ISREG(path.stat().st_mode):
                return None
            writing = _is_open_for_writing(path)
            facts = path.stat()
        except (KeyError, OSError) as error:
            # A rename that has not been read yet may still say where it went.
            if not was_missing:
                self._missing[key] = True
                self._expect(key, patience)
            elif isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                _log.warning(f"cannot read {error.filename}: {error.strerror}")
            return None
        if writing is None and patience == math.inf:
            # A new file's close will be reported, but a link is never opened.
            if facts.st_nlink == 1 and not path.is_symlink():
                return None
            patience = QUIET
        rest = max(self._settle, patience if writing is None else 0, 0 if facts.st_size else QUIET)
        age = time.time() - facts.st_ctime
        # A time well in the future comes from a clock that was set back, and says nothing.
        if writing or -1 < age < rest:
            self._expect(key, patience, _RETRY if writing else min(_RETRY, rest - age))
            return None
        version = _version(key, facts)
        if version in self._reported:
            return None
        self._reported[version] = None
        if len(self._reported) > _REMEMBERED:
            self._reported.popitem(last=False)
        self._latest[str(path)] = key, facts
        return str(path)


def _version(key: _Key, facts: os.stat_result) -> int:
    return hash((key, facts.st_ino, facts.st_size, facts.st_mtime_ns))


def _is_open_for_writing(path: Path) -> bool | None:
    """The kernel refuses a read lease while any process writes. None if we may not ask."""
    import fcntl

    try:
        with path.open("rb", buffering=0) as file:
            # A writer that arrives during the lease signals us: SIGIO would kill, SIGURG does not.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    return False
