import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")


def npy(*arrays):
    stream = io.BytesIO()
    for array in arrays:
        np.save(stream, array)
    return stream.getvalue()


def peak_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.mark.parametrize(
    "form", ["{}\n{}\n", "{}\r\n{}\r\n", "{}\r{}\r", "\ufeff{}\n{}", "\n{} \n \n{}\n\n"]
)
def test_paths_on_stdin_as_any_system_writes_them(run, tiny, png, tmp_path, form):
    paths = [str(png(tmp_path / name)) for name in ("a b.png", "é.png")]
    done = run("infer", tiny, "-", "--format", "jsonl", stdin=form.format(*paths).encode())
    assert [row["path"] for row in done.rows()] == paths


def test_a_long_list_keeps_its_order_and_answers_missing_files(run, tiny, png, tmp_path):
    paths = [str(png(tmp_path / "a.png")), str(tmp_path / "gone.png")] * 200
    rows = run("infer", tiny, "-", "--format", "jsonl", stdin="\n".join(paths), code=1).rows()
    assert [row["path"] for row in rows] == paths
    assert [row["decision"] for row in rows] == ["known", "invalid"] * 200


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        pytest.param("b.png\n".encode("utf-16"), "in UTF-8", id="utf-16"),
        pytest.param(b"b.png\0c.png\0", "one path a line", id="print0"),
        pytest.param(npy(np.eye(16)), "--stdin npy", id="array"),
        pytest.param(b"x" * 100_000, "no path", id="endless"),
    ],
)
def test_what_is_no_list_of_paths_stops_the_run(run, tiny, png, tmp_path, rest, cause):
    stdin = bytes(png(tmp_path / "a.png")) + b"\n" + rest
    done = run("infer", tiny, "-", "--format", "jsonl", stdin=stdin, code=2)
    assert [row["decision"] for row in done.rows()] == ["known"]
    assert cause in done.err


def test_arrays_are_numbered_and_a_bad_one_takes_its_turn(run, tiny, chip):
    stack = np.array([chip(s) for s in range(20, 25)])
    stdin = npy(chip(50), np.ones((16, 16)), np.array(["a"]), stack, chip(5).astype(">f4"))
    rows = run(
        "infer", tiny, "-", "--stdin", "npy", "--format", "jsonl", stdin=stdin, code=1
    ).rows()
    assert [(row["sequence"], row["path"], row["score"]) for row in rows] == [
        (0, "stdin", 50),
        (1, "stdin", None),
        (2, "stdin", None),
        *((3, f"stdin[{n}]", 20 + n) for n in range(5)),
        (4, "stdin", 5),
    ]


@pytest.mark.parametrize("form", ["table", "csv"])
def test_the_sequence_number_comes_first_in_every_format(run, tiny, chip, form):
    done = run("infer", tiny, "--stdin", "npy", "--format", form, stdin=npy(chip(5), chip(6)))
    assert re.findall(r"^ *(\w+)", done.out, re.MULTILINE) == ["sequence", "0", "1"]


@pytest.mark.parametrize(
    "spoilt",
    [npy(np.eye(16))[:-5], npy(np.eye(16))[:30], b"a.png\n" + npy(np.eye(16)), npy([{}])],
    ids=["cut data", "cut header", "no array", "pickle"],
)
def test_a_broken_array_is_answered_and_ends_the_stream(run, tiny, chip, spoilt):
    stdin = npy(chip(50)) + spoilt
    done = run("infer", tiny, "--stdin", "npy", "--format", "jsonl", stdin=stdin, code=1)
    assert [(r["sequence"], r["decision"]) for r in done.rows()] == [(0, "known"), (1, "invalid")]
    assert "error: stopped at array 1" in done.err


def test_a_stream_warns_of_drift_and_a_folder_does_not(run, tiny, png, tmp_path):
    paths = [png(tmp_path / "a.png", 5)] * 100
    assert "warning: 100.0% of" in run("infer", tiny, "-", stdin="\n".join(map(str, paths))).err
    assert "warning" not in run("infer", tiny, *paths).err


@pytest.mark.parametrize("form", ["table", "jsonl", "csv"])
def test_each_path_is_answered_before_the_next_is_sent(start, png, tmp_path, form):
    process = start("-", "--format", form)
    if form != "jsonl":
        assert "decision" in process.answer()
    for name in ("a.png", "b.png"):
        process.stdin.write(bytes(png(tmp_path / name)) + b"\r\n")
        assert name in process.answer()
    process.stdin.close()
    assert process.wait(60) == 0


@linux
def test_an_array_is_answered_at_once_and_an_idle_stream_reports_and_sleeps(start, chip):
    def cpu_seconds():
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    process = start("--stdin", "npy", "--format", "jsonl", "--status", 0.3, "--threads", 2)
    data = npy(chip(50))
    for piece in (data[:3], data[3:150], data[150:]):
        process.stdin.write(piece)
        time.sleep(0.05)
    assert json.loads(process.answer())["score"] == 50
    before = cpu_seconds()
    time.sleep(1)
    assert cpu_seconds() - before < 0.1
    process.stdin.close()
    assert process.wait(60) == 0
    assert b"status: 1 chip: 1 known, 0 unknown, 0 invalid; latency median" in process.stderr.read()


@linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("watch", [False, True])
def test_a_signal_ends_a_waiting_stream_with_its_summary(start, png, tmp_path, number, watch):
    file = png(tmp_path / "a.png")
    process = start(*(["--watch", tmp_path] if watch else ["-"]), "--format", "jsonl")
    process.stdin.write(bytes(file) + b"\n")
    assert json.loads(process.answer())["path"] == str(file)
    time.sleep(0.1)
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert process.stderr.read().splitlines()[-1].startswith(b"1 chip: 1 known")


@pytest.fixture
def busy(start, chip, tmp_path):
    """A run with far more to say than a pipe holds."""
    np.save(tmp_path / "stack.npy", np.array([chip(50)] * 3000))
    process = start(tmp_path / "stack.npy", "--format", "jsonl", read=False)
    assert process.stdout.readline()
    return process


@linux
def test_sigterm_ends_a_run_whose_reader_has_stalled_and_leaves_whole_lines(busy):
    time.sleep(0.3)
    busy.terminate()
    assert busy.wait(60) == 143
    assert {json.loads(line)["score"] for line in busy.stdout.read().splitlines()} == {50}
    assert b"Traceback" not in busy.stderr.read()


@linux
def test_a_closed_pipe_ends_the_run_quietly(busy):
    busy.stdout.close()
    assert busy.wait(60) == 141
    assert len(busy.stderr.read().splitlines()) == 2  # the back end, and the summary


@linux
def test_a_full_disk_gets_one_line(tiny, png, tmp_path):
    command = [Path(sys.executable).with_name("sar-runtime"), "infer", tiny]
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run(
            [*command, png(tmp_path / "a.png")], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 2
    assert done.stderr.endswith(b"No space left on device\n")


@linux
@pytest.mark.full
def test_memory_is_flat_over_a_million_streamed_chips(start, chip):
    process = start("--stdin", "npy", "--format", "jsonl", "--threads", 1, read=False)
    answers = io.BufferedReader(process.stdout)
    hundred = npy(*map(chip, range(2, 102)))
    for turn in range(10_000):
        process.stdin.write(hundred)
        last = [answers.readline() for _ in range(100)][-1]
        if turn == 100:
            early = peak_mb(process)
    assert json.loads(last)["sequence"] == 999_999
    print(f"peak MB: {early:.1f} after 10,000 chips, {peak_mb(process):.1f} after 1,000,000")
    assert peak_mb(process) - early < 2


@linux
@pytest.mark.full
def test_memory_is_flat_over_a_folder_of_100_000_files(start, png, tmp_path):
    content = png(tmp_path / "few/a.png").read_bytes()
    (tmp_path / "many").mkdir()
    for index in range(100_000):
        (tmp_path / f"many/{index:06}.png").write_bytes(content)
    process = start("-", "--format", "jsonl", "--threads", 1, read=False)
    answers = io.BufferedReader(process.stdout)
    peaks = []
    for folder, count in (("few", 1), ("many", 5_000), (None, 95_000)):
        if folder:
            process.stdin.write(bytes(tmp_path / folder) + b"\n")
        assert all(b'"known"' in answers.readline() for _ in range(count))
        peaks.append(peak_mb(process))
    print(f"peak MB after 1, 5,000 and 100,000 files: {peaks}")
    assert peaks[1] - peaks[0] < 12  # the folder's names, which are sorted
    assert peaks[2] - peaks[1] < 2
