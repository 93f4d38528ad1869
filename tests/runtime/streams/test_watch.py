import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from sar_runtime import Recognizer, SarError
from sar_runtime.streams import chip_reader, watch
from sar_runtime.streams.folder import from_folder
from sar_runtime.streams.uploads import delivers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def watching(root, monkeypatch):
    """Start a watch. `news(n)` waits for n files, then a while for any that should not come."""
    monkeypatch.setattr(watch, "QUIET", 1.0)
    monkeypatch.setattr(watch, "_RETRY", 0.02)
    opened = []

    def begin(settle=0.02):
        opened.append(folder := watch.FolderWatch(root, settle))

        def news(count=0):
            files, end = [], time.monotonic() + 60
            while len(files) < count and time.monotonic() < end:
                files += folder.poll(0.01)
            end = time.monotonic() + 0.12
            while time.monotonic() < end:
                files += folder.poll(0.01)
            return sorted(os.path.relpath(file, root) for file in files)

        news.watch = folder
        return news

    yield begin
    for folder in opened:
        folder.close()


@pytest.fixture(params=["lease", "no lease"])
def either_user(request, monkeypatch):
    """Also as a user who does not own the files, whom the kernel does not tell about writers."""
    if request.param == "no lease":
        monkeypatch.setattr(watch, "_is_open_for_writing", lambda path: None)


def test_files_present_at_the_start_and_new_ones_come_once(watching, root, png, either_user):
    png(root / "old/a.png")
    news = watching()
    png(root / "b.png")
    assert news(2) == ["b.png", "old/a.png"]
    (root / "b.png").open("ab").close()
    (root / "b.png").chmod(0o600)
    assert news() == []


def test_a_writer_that_pauses_is_waited_for(watching, root, either_user, monkeypatch):
    monkeypatch.setattr(watch, "QUIET", 0.01)
    news = watching()
    with (root / "a.png").open("wb", buffering=0) as file:
        file.write(b"half")
        assert news() == []
        file.write(b"the rest")
    assert news(1) == ["a.png"]


def test_a_writer_that_began_before_the_watch_is_waited_for(watching, root, monkeypatch):
    monkeypatch.setattr(watch, "QUIET", 0.01)
    with (root / "a.png").open("wb", buffering=0) as file:
        file.write(b"half")
        news = watching()
        assert news() == []
    assert news(1) == ["a.png"]


def test_settle_covers_a_writer_that_closes_between_pieces(watching, root):
    news = watching(settle=1)
    for _ in range(3):
        with (root / "a.png").open("ab") as file:
            file.write(b"piece")
        assert news() == []
    assert news(1) == ["a.png"]


def test_an_empty_file_is_given_time_to_be_filled(watching, root, png):
    news = watching()
    (root / "a.png").touch()
    (root / "b.png").touch()
    assert news() == []
    png(root / "a.png")
    assert news(2) == ["a.png", "b.png"]


def test_a_file_renamed_or_linked_into_place_comes_under_its_last_name(
    watching, root, png, either_user
):
    news = watching()
    hidden = [png(root / name) for name in ("a.png.part", ".b.png.x1", ".staging/c.png")]
    assert news() == []
    for file, name in zip(hidden, "abc", strict=True):
        file.rename(root / f"{name}.png")
    png(root / "early.png").rename(root / "d.png")
    png(root.parent / "outside.png").rename(root / "e.png")
    os.link(png(root.parent / "linked.png"), root / "f.png")
    assert news(6) == [f"{name}.png" for name in "abcdef"]


@pytest.mark.parametrize(
    "name",
    ["g.png.x7Qa", "4f1c9e", "g.png_", "~g.png", "g.new.png", "tmpk2_9xq.png", "upload-17.png"],
)
def test_a_file_that_rested_under_any_temporary_name_comes_under_its_last(
    watching, root, png, name
):
    news = watching()
    png(root / name)
    assert news(1) == [name]
    (root / name).rename(root / "g.png")
    assert news(1) == ["g.png"]


def test_well_known_temporary_endings_never_come(watching, root, png):
    news = watching()
    endings = ["filepart", "TEMP", "download", "uploading", "_COPYING_", "!qB"]
    files = [png(root / f"{index}.png.{ending}") for index, ending in enumerate(endings)]
    assert news() == []
    for file in files:
        file.rename(file.with_suffix(""))
    assert news(6) == [f"{index}.png" for index in range(6)]


@pytest.mark.parametrize("name", ["a.png", "part1.png", "T72_a.png", "HB03333.015", "chip"])
@pytest.mark.parametrize("filed", ["{}.done", "T72_{}", "{}"])
def test_a_name_that_only_gains_something_is_no_delivery(name, filed):
    assert not delivers(name, filed.format(name))


@pytest.fixture
def nest(root):
    """Make folders within each other, past the longest path too, and open the innermost."""

    def make(name, depth):
        folder = os.open(root, os.O_RDONLY)
        for _ in range(depth):
            os.mkdir(name, dir_fd=folder)
            above, folder = folder, os.open(name, os.O_RDONLY, dir_fd=folder)
            os.close(above)
        opened.append(folder)
        return Path(f"/proc/self/fd/{folder}")

    opened = []
    yield make
    for folder in opened:
        os.close(folder)
    subprocess.run(["rm", "-rf", root], check=True)  # shutil.rmtree recurses


def test_folders_of_any_depth_are_followed(watching, nest):
    (nest("a", 1200) / "old.png").write_bytes(b"x")
    news = watching()
    (nest("b", 1200) / "new.png").write_bytes(b"x")
    assert news(2) == ["a/" * 1200 + "old.png", "b/" * 1200 + "new.png"]


def test_a_path_that_is_too_long_is_named_and_the_rest_go_on(watching, root, nest, png, caplog):
    fits = (4095 - len(str(root))) // 101
    (nest("a" * 100, fits) / ("f" * 200)).write_bytes(b"x")
    nest("b" * 100, fits + 2)
    png(root / "c.png")
    assert watching()(1) == ["c.png"]
    folder, file = caplog.messages
    assert re.fullmatch("cannot watch .*b: File name too long", folder)
    assert re.fullmatch("cannot read .*f: File name too long", file)


def test_moving_what_was_judged_does_not_judge_it_again(watching, root, png):
    png(root / "pass/a.png")
    news = watching()
    assert news(1) == ["pass/a.png"]
    (root / "pass/a.png").rename(root / "pass/b.png")
    png(root / "pass/c.png")
    (root / "pass").rename(root / "done")
    png(root / "done/d.png")
    assert news(2) == ["done/c.png", "done/d.png"]


@pytest.mark.parametrize("away", ["../outside", ".hidden"])
def test_a_folder_that_comes_back_brings_what_it_gained(watching, root, png, away):
    png(root / "pass/a.png")
    news = watching()
    assert news(1) == ["pass/a.png"]
    png((root / "pass").rename(root / away) / "b.png")
    assert news() == []
    (root / away).rename(root / "pass")
    assert news(1) == ["pass/b.png"]


def test_new_content_under_an_old_name_is_a_new_file(watching, root, png):
    news = watching()
    for score in (20, 30):
        png(root / "a.png", score)
        assert news(1) == ["a.png"]


def test_new_folders_are_followed(watching, root, png, either_user):
    news = watching()
    png(root / "x/y/z/a.png")
    png(root.parent / "whole/sub/b.png")
    (root.parent / "whole").rename(root / "whole")
    (root / "loop").symlink_to(root)
    os.mkfifo(root / "pipe.png")
    assert news(2) == ["whole/sub/b.png", "x/y/z/a.png"]
    shutil.rmtree(root / "x")
    png(root / "x/c.png")
    assert news(1) == ["x/c.png"]


def test_a_file_that_moves_just_before_it_is_read_is_not_lost(tiny, root, png):
    png(root / "a.png")
    with (
        Recognizer(tiny) as recognizer,
        closing(from_folder(str(root), chip_reader(recognizer), pytest.fail, 0)) as arrivals,
    ):
        _, chips = next(arrivals)
        (root / "a.png").rename(root / "b.png")
        assert list(chips) == []
        assert [path for path, _ in next(arrivals)[1]] == [str(root / "b.png")]


def test_a_burst_that_overflows_the_kernels_queue_loses_and_repeats_nothing(watching, root, caplog):
    count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 100
    if count > 20_000:
        pytest.skip("the kernel's queue is too long to fill")
    (root / "before").write_bytes(b"x")
    news = watching()
    assert news(1) == ["before"]
    for index in range(count):
        (root / str(index)).write_bytes(b"x")
    assert news(count) == sorted(map(str, range(count)))
    assert "events were lost" in caplog.text


def test_what_is_remembered_is_bounded(watching, root, monkeypatch):
    monkeypatch.setattr(watch, "_REMEMBERED", 100)
    news = watching()
    for index in range(600):
        (root / str(index)).write_bytes(b"x")
        if index % 3 == 1:
            (root / str(index)).rename(root.parent / "taken")
        elif index % 3:
            (root / str(index)).unlink()
    assert len(news(200)) == 200
    assert (
        max(len(held) for held in vars(news.watch).values() if isinstance(held, dict | list)) == 100
    )


def test_a_folder_that_goes_away_ends_the_watch(watching, root):
    news = watching()
    root.rmdir()
    with pytest.raises(SarError, match="was removed"):
        news(1)


def test_the_command_judges_chips_and_counts_the_rest(start, root, png):
    png(root / "first.png", 20)
    process = start("--watch", root, "--format", "jsonl")
    assert json.loads(process.answer())["score"] == 20
    (root / "notes.txt").write_text("notes")
    content = png(root.parent / "source.png", 30).read_bytes()
    with (root / "slow.png").open("wb", buffering=0) as file:
        file.write(content[:40])
        time.sleep(0.5)
        file.write(content[40:])
    assert json.loads(process.answer())["score"] == 30
    (root / "cut.png").write_bytes(content[:40])
    assert json.loads(process.answer())["decision"] == "invalid"
    time.sleep(0.1)
    process.terminate()
    log = process.stderr.read().decode()
    assert "skipped 1 file" in log
    assert "3 chips: 2 known, 0 unknown, 1 invalid" in log
