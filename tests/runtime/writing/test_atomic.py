import errno
import os
import subprocess
import sys

import pytest

from sar_runtime import SarError
from sar_runtime.writing.atomic import require_writable, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "model").write_bytes(b"earlier")
    return tmp_path / "model"


def folder_of(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def test_a_write_replaces_the_file_and_a_check_leaves_no_trace(earlier):
    require_writable(earlier)
    assert folder_of(earlier) == {"model": b"earlier"}
    write_atomically(earlier, b"later")
    assert folder_of(earlier) == {"model": b"later"}


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), SarError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(earlier, monkeypatch, failure, raised):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(earlier, b"later")
    assert folder_of(earlier) == {"model": b"earlier"}


@posix
def test_a_kill_in_the_middle_leaves_the_earlier_file(earlier):
    script = (
        "import os, pathlib, sys; from sar_runtime.writing.atomic import write_atomically; "
        "os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "write_atomically(pathlib.Path(sys.argv[1]), b'later')"
    )
    assert subprocess.run([sys.executable, "-c", script, earlier]).returncode == -9
    assert earlier.read_bytes() == b"earlier"


@pytest.mark.parametrize("name", ["missing/model", "model/inside", "."])
def test_an_unwritable_place_fails_early(earlier, name):
    with pytest.raises(SarError, match="cannot write"):
        require_writable(earlier.parent / name)


@posix
def test_a_link_is_written_through(earlier):
    link = earlier.with_name("link")
    link.symlink_to(earlier)
    write_atomically(link, b"later")
    assert link.is_symlink()
    assert earlier.read_bytes() == b"later"


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "model").touch(0o600)
    write_atomically(tmp_path / "model", b"new")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["loop", "x" * 300])
def test_an_impossible_name_is_a_clear_error(tmp_path, name):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(SarError, match="cannot write"):
        write_atomically(tmp_path / name, b"new")
