"""--watch with --state, stopped in every way and started again."""

import json
import os
import signal
import sqlite3
import sys
import time
from contextlib import closing
from itertools import count

import numpy as np
import pytest

from sar_runtime import SarError
from sar_runtime.streams import ledger
from sar_runtime.streams.ledger import Ledger

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def state(tmp_path):
    return tmp_path / "watch.state"


@pytest.fixture
def watch(start, root, state, png):
    """Start a watch. `news()` is what it answers before a file that is sent last."""
    numbers = count()

    def begin(*options, state=state, **more):
        options = (*options, "--state", state) if state else options
        process = start("--watch", root, "--format", "jsonl", "--settle", 0.02, *options, **more)

        def news():
            while b"watching" not in process.log:
                process.log += (line := process.stderr.readline())
                assert line, process.log
            time.sleep(0.1)
            last, paths = png(root / f"last{next(numbers)}.png"), []
            while (path := json.loads(process.answer())["path"]) != str(last):
                paths.append(os.path.relpath(path, root))
            last.unlink()
            return sorted(paths)

        def stop(number=signal.SIGTERM):
            process.send_signal(number)
            assert process.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
            return (process.log + process.stderr.read()).decode()

        process.news, process.stop, process.log = news, stop, b""
        return process

    return begin


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_judges_what_came_changed_or_waited(watch, root, state, png, chip, number):
    png(root / "sub" / os.fsdecode(b"caf\xe9.png"))
    np.save(root / "changed.npy", chip(20))
    with (root / "open.png").open("wb", buffering=0) as file:
        file.write(png(root.parent / "outside/old.png").read_bytes())
        first = watch()
        assert first.news() == ["changed.npy", r"sub/caf\udce9.png"]
        assert "resuming" not in first.stop(number)
    png(root / "new.png")
    (root.parent / "outside").rename(root / "moved")
    # The same inode, size and time of writing, as an archive may leave them.
    written = (root / "changed.npy").stat().st_mtime_ns
    np.save(root / "changed.npy", chip(30))
    os.utime(root / "changed.npy", ns=(written, written))
    second = watch()
    assert second.news() == ["changed.npy", "moved/old.png", "new.png", "open.png"]
    assert f"resuming after 1 judged file: to start over, stop and delete {state}" in second.stop()
    assert {path.name for path in root.iterdir()} == {
        *("sub", "changed.npy", "open.png", "new.png", "moved")
    }


def test_deleting_the_state_starts_over_even_after_a_kill(watch, root, state, png):
    png(root / "a.png")
    for _ in range(2):
        process = watch()
        assert process.news() == ["a.png"]
        process.stop(signal.SIGKILL)
        state.unlink()


@pytest.mark.parametrize(("number", "repeats"), [(signal.SIGTERM, 0), (signal.SIGKILL, 8)])
def test_a_stop_in_mid_run_loses_nothing(watch, root, png, number, repeats):
    names = [png(root / f"{index}.png").name for index in range(900)]
    first = watch("--batch", 8, read=False)
    lines = [first.stdout.readline() for _ in range(50)]
    first.send_signal(number)
    lines += first.stdout.read().splitlines()
    first.wait(60)
    rest = watch().news()
    judged = [os.path.relpath(json.loads(line)["path"], root) for line in lines] + rest
    assert rest
    assert set(judged) == set(names)
    assert len(judged) <= len(names) + repeats


def test_a_stalled_reader_does_not_keep_it_from_stopping(watch, root, chip):
    np.save(root / "stack.npy", np.array([chip(50)] * 1000))
    first = watch(read=False)
    assert first.stdout.readline()
    first.stop()
    assert len(watch().news()) == 1000


def test_a_result_that_could_not_be_written_comes_again(watch, root, png):
    png(root / "a.png")
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        assert watch(read=False, stdout=full).wait(60) == 2
    assert watch().news() == ["a.png"]


def test_what_was_filed_away_is_not_judged_after_a_restart(watch, root, png):
    for name in ("a.png", "pass/deep/b.png", "c.png.x1"):
        png(root / name)
    (root / "done").mkdir()
    first = watch()
    assert len(first.news()) == 3
    (root / "a.png").rename(root / "done/T72_a.png")
    (root / "pass").rename(root / "done/pass")
    assert first.news() == []
    first.stop()
    (root / "c.png.x1").rename(root / "c.png")
    assert watch().news() == ["c.png"]


def test_other_results_start_over_and_say_so(watch, make_model, root, png):
    png(root / "a.png")
    other = make_model(arch="other")
    runs = [((), {}), (("--keep", 0.8), {}), ((), {}), ((), {"model": other})]
    for index, (options, more) in enumerate([*runs, (("--scale", "power"), {"model": other})]):
        process = watch(*options, **more)
        assert process.news() == ["a.png"]
        assert ("starting over" in process.stop()) == (index > 0)


def test_without_a_state_every_run_judges_all_and_says_so(watch, root, png):
    png(root / "a.png")
    for _ in range(2):
        process = watch(state=None)
        assert process.news() == ["a.png"]
        assert "unless --state names a file" in process.stop()


def test_two_watchers_share_a_folder_but_not_a_state(watch, root, state, png):
    png(root / "a.png")
    earlier = watch()
    assert earlier.news() == ["a.png"]
    earlier.stop()
    assert watch().news() == []
    refused = watch()
    assert refused.wait(60) == 2
    assert b"another watch is using" in refused.stderr.read()
    assert watch(state=state.with_name("other")).news() == ["a.png"]


def test_a_file_of_another_kind_is_left_alone(root, state, tiny):
    with closing(sqlite3.connect(state)) as database:
        database.execute("CREATE TABLE files (name)")
    for content in (state.read_bytes(), tiny.read_bytes(), b"\n"):
        state.write_bytes(content)
        with pytest.raises(SarError, match="not a state file"):
            Ledger(state, root, "")
        assert state.read_bytes() == content
    with state.open("wb") as log, pytest.raises(SarError, match="not a state file"):
        Ledger(state, root, "", log.fileno())


def test_a_state_that_cannot_be_used_names_its_cause(root, state, run, tiny):
    with pytest.raises(SarError, match="outside the watched folder"):
        Ledger(root / "state", root, "")
    with pytest.raises(SarError, match="cannot write"):
        Ledger(state / "below", root, "")
    Ledger(state, root, "").close()
    state.write_bytes(state.read_bytes()[:100].ljust(state.stat().st_size, b"x"))
    with pytest.raises(SarError, match="delete it to start over"):
        Ledger(state, root, "")
    assert "belongs to --watch" in run("infer", tiny, root, "--state", state, code=2).err


def test_results_reach_the_disk_first_and_a_full_one_is_said_once(root, state, monkeypatch, caplog):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    log, file = state.with_name("log"), (("", "a.png"), root.stat())
    log.write_bytes(b'{}\n{"pa')
    with log.open("ab") as output, closing(Ledger(state, root, "", output.fileno())) as book:
        assert log.read_bytes() == b'{}\n{"pa\n'
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            book.add([file])
            book.add([file])
        assert not book.has(*file)
        assert caplog.text.count("No space left") == 1
        book.add([file])
        assert book.has(*file)


def test_the_state_forgets_only_files_that_have_gone(root, state, monkeypatch):
    monkeypatch.setattr(ledger, "_RECENT", 10)
    facts, stay = root.stat(), [("", f"{index}.png") for index in range(100)]
    for _, name in stay:
        (root / name).touch()
    for run in range(20):
        with closing(Ledger(state, root, "")) as book:
            book.add((place, facts) for place in stay * (not run))
            for batch in range(5):
                book.add(((f"{run}/{batch}", str(index)), facts) for index in range(30))
            assert all(book.has(place, facts) for place in stay)
    with closing(sqlite3.connect(state)) as database:
        assert database.execute("SELECT count(*) FROM files").fetchone()[0] < 300
