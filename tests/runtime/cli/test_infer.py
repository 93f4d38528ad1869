import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from sar_runtime.model.unknowns import UnknownScores
from sar_runtime.result import Result
from sar_runtime.streams.writers import FIELDS, JsonLines, Writer

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names")


def test_a_folder_is_searched_and_what_is_skipped_is_said(run, tiny, png, tmp_path):
    known, unknown = png(tmp_path / "a.PNG", 50), png(tmp_path / "deep/er/b.png", 5)
    (tmp_path / "notes.txt").write_text("notes")
    done = run("infer", tiny, tmp_path, "--format", "jsonl")
    first, second = done.rows()
    assert list(first) == [name for name in FIELDS if name != "error"]
    assert (first["path"], first["decision"], first["score"]) == (str(known), "known", 50)
    assert (second["path"], second["decision"]) == (str(unknown), "unknown")
    assert f"model {first['model']} on " in done.err
    assert "skipped 1 file" in done.err
    assert done.err.endswith("2 chips: 1 known, 1 unknown, 0 invalid\n")


def test_the_three_formats_agree(run, tiny, png, tmp_path):
    files = png(tmp_path / "a, b.png"), tmp_path / "missing.png"
    as_json, as_csv, table = (
        run("infer", tiny, *files, "--format", form, code=1) for form in ("jsonl", "csv", "table")
    )
    assert list(csv.DictReader(io.StringIO(as_csv.out))) == [
        {name: "" if row.get(name) is None else str(row[name]) for name in FIELDS}
        | {"candidates": "|".join(row["candidates"] or [])}
        for row in as_json.rows()
    ]
    header, good, bad = table.out.splitlines()
    assert good.split()[:6] == ["known", "upper", "0.5100", "0.0100", "50.0000", "0.2550"]
    assert good[header.index("path") :] == str(files[0])
    assert bad[header.index("path") :] == f"{files[1]}: {as_json.rows()[1]['error']}"


def test_bad_files_are_invalid_and_the_run_goes_on(run, tiny, png, tmp_path):
    good = png(tmp_path / "good.png")
    (tmp_path / "empty.png").touch()
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:50])
    np.save(tmp_path / "nan.npy", np.where(np.eye(16), np.nan, 1))
    np.save(tmp_path / "flat.npy", np.ones((16, 16)))
    (tmp_path / "bare").mkdir()
    causes = {
        "empty.png": "empty",
        "cut.png": "truncated",
        "nan.npy": "NaN",
        "flat.npy": "constant",
        "missing.png": "No such file",
        "bare": "no chip files",
    }
    paths = [tmp_path / name for name in causes]
    *bad, last = run("infer", tiny, *paths, good, "--format", "jsonl", code=1).rows()
    for row, cause in zip(bad, causes.values(), strict=True):
        assert (row["decision"], row["score"]) == ("invalid", None)
        assert cause in row["error"]
    assert last["score"] == 50


def test_keep_and_scale_reach_the_decision(run, tiny, png, chip, tmp_path):
    file = png(tmp_path / "a.png", 20)
    assert "\nknown" in run("infer", tiny, file).out
    assert "\nunknown" in run("infer", tiny, file, "--keep", 0.8).out
    np.save(tmp_path / "power.npy", chip(20).astype(float) ** 2)
    done = run("infer", tiny, tmp_path / "power.npy", "--scale", "power", "--format", "jsonl")
    assert done.rows()[0]["confidence"] == pytest.approx(21 / 40)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a file"),
        (["-", "a.png"], "not a mix"),
        (["a.png", "--stdin", "npy"], "not a mix"),
        (["a.png", "--watch", "."], "not a mix"),
        (["--watch", "no-such-folder"], "does not exist"),
        (["a.png", "--keep", "95"], "between 0 and 1"),
        (["a.png", "--status", "nan"], "not a number"),
    ],
)
def test_wrong_usage_gives_no_results(run, tiny, arguments, cause):
    done = run("infer", tiny, *arguments, "--format", "csv", code=2)
    assert cause in done.err
    assert not done.out


@pytest.mark.parametrize("command", [["infer", "a.png"], ["info"], ["bench"]])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "no sar-edge description"),
        (lambda content: content[:-100], "cut short"),
        (lambda content: content.replace(b"ReduceMax", b"ReduceMin"), "checksum"),
        (lambda content: content.replace(b'_version":2', b'_version":9'), "upgrade sar-edge"),
        (lambda content: b"PK\3\4", "sar-export"),
        (lambda content: b"\xff\xd8\xff\xe0 a picture", "not an ONNX file"),
    ],
)
def test_an_unusable_model_gets_one_line(run, tiny, tmp_path, command, spoil, cause):
    model = tmp_path / "bad.onnx"
    model.write_bytes(spoil(tiny.read_bytes()))
    done = run(command[0], model, *command[1:], code=2)
    (line,) = done.err.splitlines()
    assert line.startswith(f"error: cannot use {model}")
    assert cause in line
    assert not done.out


@linux
def test_names_stay_text(run, make_model, png, tmp_path, monkeypatch):
    model = make_model(classes=("=cmd|'x'\x1b[2J", "戦車"))
    monkeypatch.chdir(tmp_path)
    undecodable = os.fsdecode(b"caf\xe9.png")
    names = ["=1+1.png", " @a.png", 'two\r\n"lines\x1b[0m.png', undecodable, "戦車\u3000🛰.png"]
    for name in names:
        png(tmp_path / name)

    rows = run("infer", model, *names, "--format", "jsonl").rows()
    json.dumps(rows, ensure_ascii=False).encode()  # fails on a lone surrogate
    assert [row["path"] for row in rows] == [*names[:3], r"caf\udce9.png", names[4]]

    text = run("infer", model, *names, "--format", "csv").out
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["path"] for row in rows] == [
        "'=1+1.png",
        "' @a.png",
        r'two\r\n"lines\x1b[0m.png',
        r"caf\udce9.png",
        names[4],
    ]
    assert rows[0]["best_class"] == r"'=cmd|'x'\x1b[2J"

    lines = run("infer", model, *names).out.splitlines()
    assert len(lines) == 1 + len(names)
    assert all(map(str.isprintable, lines + run("info", model).out.splitlines()))


def test_wide_characters_keep_the_table_aligned(run, make_model, png, tmp_path):
    from rich.cells import cell_len

    model = make_model(classes=("戦車戦車戦車", "b"))
    header, row = run("infer", model, png(tmp_path / "a.png")).out.splitlines()
    assert cell_len(row[: row.index(str(tmp_path))]) == header.index("path")


def test_a_short_write_loses_nothing():
    taken = []
    writer = Writer(JsonLines((), False), lambda data: taken.append(data[:7]) or len(taken[-1]))
    writer.write(Result("invalid", "m", path=str(n), error="e") for n in range(50))
    assert [int(json.loads(line)["path"]) for line in b"".join(taken).splitlines()] == [*range(50)]


def test_info_describes_the_model(run, tiny):
    text = run("info", tiny).out
    for fact in ("upper, lower", "16x16 px", "keeps 95%", "nothing but the threshold"):
        assert fact in text
    assert text.splitlines()[-1].split() == ["b2", "1.500", "selected"]
    record = json.loads(run("info", tiny, "--json").out)
    assert record["threshold"] == {"value": 10, "keep": 0.95, "confidence": None, "chips": 199}
    assert record["model"] in text


def test_help_lists_every_command_and_a_typo_is_refused(run):
    listed = [line.split()[0] for line in run("--help").out.split("Commands:\n")[1].splitlines()]
    assert listed == ["infer", "scan", "info", "bench", "check", "build"]
    assert run("--version").out.startswith("sar-runtime, version ")
    assert "No such command" in run("finite", code=2).err


def test_infer_imports_nothing_that_it_does_not_need(tiny, png, tmp_path):
    script = "import sys, sar_runtime.cli as c; c.main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "infer", tiny, png(tmp_path / "a.png")]
    imported = set(subprocess.check_output(command, text=True).split())
    assert "sar_runtime.recognizer" in imported
    assert not imported & {"rich", "torch", "onnx", "scipy", "tifffile", "sar_runtime.latency"}


def test_keep_shows_in_each_result_and_says_what_it_accepts(run, make_model, png, tmp_path):
    model = make_model(unknowns=UnknownScores.of([1, 2, 3], [4, 20, 30, 50], 10))
    arguments = "infer", model, png(tmp_path / "a.png"), "--format", "jsonl"
    plain, moved = run(*arguments), run(*arguments, "--keep", 0.8)
    assert [done.rows()[0]["threshold"] for done in (plain, moved)] == [10, 40]
    assert "0% of distorted chips and 25% of look-alikes" in moved.err
    assert "would ruin rejection" in run(*arguments, "--keep", 0.99, code=2).err
