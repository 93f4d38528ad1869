import json
from itertools import islice

import pytest
from click.testing import CliRunner

from sar_runtime import Recognizer
from sar_runtime.backends import BACKENDS, portable
from sar_runtime.cli.check import check
from sar_runtime.model.file import ModelFile


def run(*arguments, code=0):
    done = CliRunner().invoke(check, [*map(str, arguments), "--threads=1"], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def test_it_lists_each_back_end_with_versions_and_what_is_missing(no_driver, cli, model):
    text = cli("sar-runtime", "check", model).stdout
    rows = {line.split()[0]: line.split()[1] for line in text.splitlines() if line}
    assert set(BACKENDS) <= set(rows)
    assert (rows["cpu"], rows["tensorrt"]) == ("ok", "unavailable")
    assert "tensorrt: there is no NVIDIA driver" in text
    assert ", numpy " in text


def test_a_named_back_end_must_run(no_driver, model):
    assert "no NVIDIA driver" in run(model, "--backend=cpu", "--backend=cuda", code=1).stderr


def test_wrong_answers_fail(model, export, with_wrong_probes, monkeypatch):
    wrong = with_wrong_probes(export())
    monkeypatch.setattr(ModelFile, "open", lambda _: wrong)
    report = json.loads(run(model, "--json", code=1).stdout)
    assert report["backends"][0]["status"] == "wrong"


@pytest.mark.parametrize("folder", ["test", "unknown"])
def test_openvino_changes_no_decision(start, export, model, demo, folder):
    start(export(), "openvino").close()
    chips = demo / "chips" / folder
    report = json.loads(run(model, chips, "--backend=openvino", "--json").stdout)
    assert report["chips"] == len(list(chips.rglob("*.png")))
    (found,) = report["backends"]
    assert (found["changed_decisions"], found["changed_classes"]) == (0, 0)


@pytest.fixture
def drift(monkeypatch):
    """Make every back end but cpu change the first decisions and classes of each batch."""
    real = portable.open_backend

    def install(decisions, classes):
        def open_drifting(model, name, **settings):
            backend = real(model, name, **settings)
            exact, threshold = backend.run, model.description.threshold.value

            def drifting(chips, outputs):
                (summary,) = exact(chips, outputs)
                summary[:decisions, 3] = 2 * threshold - summary[:decisions, 3]
                summary[:classes, 0] = summary[:classes, 0] == 0
                return [summary]

            backend.run = exact if name == "cpu" else drifting
            return backend

        monkeypatch.setattr(portable, "open_backend", open_drifting)
        return "--backend=CPUExecutionProvider"

    return install


def ten_chips(model, demo, decision):
    results = Recognizer(model, "cpu").predict_files(demo / "chips")
    return list(islice((result.path for result in results if result.decision == decision), 10))


@pytest.mark.parametrize(("decision", "classes"), [("known", "2"), ("unknown", "0")])
def test_changes_are_counted_and_held_to_a_budget(model, demo, drift, decision, classes):
    arguments = [model, *ten_chips(model, demo, decision), drift(decisions=3, classes=2)]
    failed = run(*arguments, code=1)
    assert "differs from cpu on 3 of 10 chips" in failed.stderr
    assert failed.stdout.splitlines()[4].split()[3:] == ["3", "of", "10", classes, "of", "10"]
    run(*arguments, "--max-changes=0.3")
    run(*arguments, "--max-changes=0.2", code=1)


def test_changed_classes_alone_fail(model, demo, drift):
    run(model, *ten_chips(model, demo, "known"), drift(decisions=0, classes=2), code=1)


def test_one_change_among_few_chips_passes_unless_none_is_allowed(model, demo, drift):
    arguments = [model, *ten_chips(model, demo, "known"), drift(decisions=1, classes=1)]
    run(*arguments)
    run(*arguments, "--max-changes=0", code=1)


def test_int8_fails_at_the_rate_that_saturation_gives(export_path, demo, drift):
    chips = [demo / "chips/test", demo / "chips/unknown"]
    failed = run(export_path("int8"), *chips, drift(decisions=1, classes=0), code=1)
    assert "on 12 of 360 chips, and 0.5% is allowed" in failed.stderr


def test_invalid_chips_are_never_counted_as_agreeing(model, demo, tmp_path):
    (tmp_path / "bad.png").write_text("no image")
    assert "no valid chip" in run(model, tmp_path, "--backend=cpu", code=2).stderr
    good = next(demo.glob("chips/unknown/**/*.png"))
    report = json.loads(run(model, tmp_path, good, "--backend=cpu", "--json", code=1).stdout)
    assert (report["chips"], report["invalid"]) == (1, 1)


def test_without_the_cpu_the_others_are_still_reported(model, demo, monkeypatch):
    monkeypatch.setitem(BACKENDS, "cpu", BACKENDS["cpu"]._replace(module="nonesuch"))
    done = run(model, demo / "chips/test", "--backend=CPUExecutionProvider", "--json", code=1)
    assert json.loads(done.stdout)["backends"][0]["status"] == "ok"
    assert "no decisions were compared: cannot use cpu" in done.stderr


def test_two_onnxruntimes_fail(model, tmp_path, monkeypatch):
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (tmp_path / f"{name}-1.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "onnxruntime and onnxruntime-gpu" in run(model, "--backend=cpu", code=1).stderr


@pytest.mark.parametrize("command", ["check", "build"])
def test_an_unusable_model_exits_2(cli, command):
    assert "cannot use" in cli("sar-runtime", command, __file__, code=2).stderr


def test_build_with_no_driver_says_so_and_writes_nothing(no_driver, cli, model, tmp_path):
    done = cli("sar-runtime", "build", model, "--cache", tmp_path / "cache", code=2)
    assert done.stderr.count("\n") == 1
    assert "no NVIDIA driver" in done.stderr
    assert not list(tmp_path.iterdir())
