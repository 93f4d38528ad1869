"""Write a file so that a kill or a full disk leaves the earlier one whole."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sar_runtime.errors import SarError


def require_writable(path: Path) -> None:
    """Fail now, before a long job, if `write_atomically` could not create `path`."""
    with _sibling(path) as (_, temporary):
        temporary.touch()


def write_atomically(path: Path, content: bytes) -> None:
    """Put `content` at `path` in one step, or raise and leave `path` as it was."""
    with _sibling(path) as (target, temporary):
        with temporary.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def _sibling(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the real target and a temporary name beside it, which is removed afterwards."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(target.stat().st_mode):
                raise SarError(f"cannot write {path}: it is not a regular file")
        yield target, temporary
    except OSError as error:
        raise SarError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
