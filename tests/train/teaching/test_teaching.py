import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from click.testing import CliRunner

from sar_calib import recalibrate
from sar_export import export
from sar_runtime import Recognizer, SarError
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.hashes import HashFilter
from sar_train import Checkpoint, teach
from sar_train.backbones.networks import build_network
from sar_train.cli import main
from sar_train.data.loading import class_files, load_set
from sar_train.teaching.material import lesson_files
from sar_train.teaching.offsets import _judge
from sar_train.weights.pretrained import load_pretrained

RELEASED = Path(__file__).parents[2] / "released/format-1"


def put(files, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    return folder.parent


def some(folder, count=12):
    return sorted(folder.glob("*.png"))[:count]


@pytest.fixture(scope="module")
def parent(demo):
    return Checkpoint.load(demo / "model.pt")


@pytest.fixture(scope="module")
def lesson(demo, parent, tmp_path_factory):
    """A review's folder with a new class, an old one, and chips that the parent has met."""
    root = tmp_path_factory.mktemp("lesson")
    new, first = root / "review", demo / "chips/train"
    tanks = load_set({"": list(map(str, some(first / "sim_tank", 200)))}, *reading(parent))
    held, trained = (
        [path for path, digest in zip(tanks.paths, tanks.hashes, strict=True) if digest in part]
        for part in (parent.provenance.calibration, parent.provenance.training)
    )
    put([*some(demo / "chips/unknown/sim_bus", 20), trained[0]], new / "bus")
    put(some(demo / "chips/test/sim_tank", 6), new / "sim_tank")
    put([*held[:2], *trained[1:4]], new / "sim_tank/met")
    put(some(demo / "chips/unknown/sim_crane"), new / "group-02")
    (new / "index.html").write_text("<!DOCTYPE html>")
    path = root / "taught.pt"
    arguments = new, "--from", demo / "model.pt", "-o", path, "--data", first, "--epochs", 3
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return SimpleNamespace(folder=new, path=path, model=Checkpoint.load(path), done=done)


def reading(model):
    return model.description.chip, ReadOptions()


def test_it_adds_a_class_and_keeps_all_else(lesson, parent, demo):
    old, new = parent.description, lesson.model.description
    assert new.classes == (*old.classes, "bus")
    for name in ("chip", "block", "score", "arch", "loss", "recipe"):
        assert getattr(new, name) == getattr(old, name)
    assert (new.threshold.keep, new.threshold.confidence) == (old.threshold.keep, None)
    assert lesson.model.finder.spec == parent.finder.spec
    assert lesson.model.provenance.augment == parent.provenance.augment
    buses = sorted((demo / "chips/unknown/sim_bus").glob("*.png"))[20:]
    chips = load_set({"bus": list(map(str, buses))}, *reading(parent)).chips
    assert (lesson.model.network.read(chips).logits.argmax(1) == 5).float().mean() > 0.5


def test_no_chip_changes_sides(lesson, parent):
    before, after = parent.provenance, lesson.model.provenance
    assert after.calibration == before.calibration
    assert after.first_training == before.training
    assert len(after.training) == len(before.training) + 26
    made = lesson.model.description
    assert made.calibrated_on == parent.description.calibrated_on
    assert made.trained_on == HashFilter(hashes=after.training).text
    assert made.class_sets.chips == len(after.calibration) + 26


def test_it_says_what_it_left_out_and_what_it_can_promise(lesson):
    for text in (
        "name no class: group-02",
        "index.html",
        "2 chips that set the model's threshold",
        "3 chips that have trained the model already",
        "1 chips that the model has in another class",
    ):
        assert text in lesson.done.stderr
    assert "sim_tank: expect at least" in lesson.done.stdout
    counts = {name: each.chips for name, each in lesson.model.description.taught.items()}
    assert counts == {"bus": 20, "sim_tank": 6}


def test_the_offsets_are_in_the_graph(lesson, demo, tmp_path, cli):
    model = lesson.model
    scales = model.score_state["scales"]
    offsets = [topic.offset for topic in model.provenance.lessons[0].topics]
    assert (-scales[[-13, -1]].log()).tolist() == pytest.approx(offsets, abs=1e-6)
    model = replace(model, score_state=model.score_state | {"scales": scales / 2})
    export(model, tmp_path / "taught.onnx", finder_steps=0)
    chips = load_set(class_files(lesson.folder), *reading(model))
    plain = lesson.model.score(model.network.read(chips.chips))
    results = Recognizer(tmp_path / "taught.onnx", "cpu").predict_files(chips.paths)
    gains = torch.tensor([each.score for each in results]) - plain
    assert gains.tolist() == pytest.approx([0.693] * len(chips), abs=0.02)
    assert (
        "bus: outside that promise" in cli("sar-runtime", "info", tmp_path / "taught.onnx").stdout
    )
    field = recalibrate(tmp_path / "taught.onnx", demo / "chips/test").model.description
    assert (len(field.threshold.scores) > 100, field.taught) == (True, model.description.taught)


def test_the_chips_are_found_again_in_every_folder(lesson, tmp_path, caplog):
    again = lesson.model.reopen().calibrate(block=lesson.model.description.block)
    assert again.description.threshold.value == pytest.approx(
        lesson.model.description.threshold.value, abs=1e-3
    )
    assert again.description.taught == lesson.model.description.taught
    made = export(lesson.model, tmp_path / "a.onnx", score="knn", precision="fp16", finder_steps=0)
    assert (made.description.taught, made.description.class_sets.chips) == ({}, 126)
    assert "no scale of their own" in caplog.text


def test_it_can_be_taught_again_after_a_folder_has_moved(lesson, demo, tmp_path):
    record = lesson.model.provenance
    moved = replace(record, lessons=(replace(record.lessons[0], folder="/nowhere"),))
    replace(lesson.model, provenance=moved).save(tmp_path / "first.pt")
    new = put(some(demo / "chips/unknown/sim_crane"), tmp_path / "new/crane")
    paths = new, tmp_path / "first.pt", tmp_path / "second.pt"
    with pytest.raises(SarError, match=r"were in /nowhere.*You can still"):
        teach(*paths)
    second = teach(*paths, lesson.folder, epochs=1, range_direction="down")
    assert second.description.classes[-2:] == ("bus", "crane")
    assert second.provenance.calibration == record.calibration
    assert second.provenance.lessons[0] == record.lessons[0]
    assert second.provenance.lessons[1].read == ReadOptions(range_direction="down")
    assert len(Checkpoint.load(paths[2]).reopen().training) == len(record.training) + 12


def test_a_model_of_format_1_can_be_taught(demo, tmp_path):
    new = put(some(demo / "chips/unknown/sim_bus"), tmp_path / "new/bus")
    taught = teach(new, RELEASED / "model.pt", tmp_path / "a.pt", RELEASED / "train", epochs=1)
    assert taught.description.taught["bus"].chips == 12


@pytest.mark.parametrize(
    ("folder", "count", "changes", "cause"),
    [
        ("group-01", 5, {}, "nothing to teach.*rename"),
        ("SIM_TANK", 5, {}, "a new class beside sim_tank"),
        ("bus", 1, {}, "bus needs two or more chips"),
        ("bus", 5, {"group": "folder"}, "bus needs two or more groups"),
        ("bus", 5, {"keep": 0.95}, "`keep` cannot apply.*sar-export"),
        ("bus", 5, {"crop": 48}, "`crop` cannot apply"),
    ],
)
def test_what_cannot_be_taught_is_refused(demo, tmp_path, folder, count, changes, cause):
    put(some(demo / "chips/unknown/sim_bus", count), tmp_path / "new" / folder)
    with pytest.raises(SarError, match=cause):
        teach(tmp_path / "new", demo / "model.pt", tmp_path / "taught.pt", **changes)
    assert not (tmp_path / "taught.pt").exists()


def test_a_scans_own_answers_are_taught_only_if_nothing_else_is_named(demo, tmp_path, caplog):
    for name in ("known/tank", "unknown"):
        put(some(demo / "chips/test/sim_tank", 2), tmp_path / name)
    assert list(lesson_files(tmp_path, ["tank"], ())) == ["tank"]
    assert "the model's own answers" in caplog.text
    (tmp_path / "unknown").rename(tmp_path / "bus")
    assert list(lesson_files(tmp_path, ["tank"], ())) == ["bus"]


def test_it_needs_a_checkpoint_and_news_and_never_replaces_its_parent(demo, tmp_path):
    first, parent = demo / "chips/train", Path(shutil.copy(demo / "model.pt", tmp_path))
    with pytest.raises(SarError, match="would replace the input"):
        teach(first, parent, parent)
    with pytest.raises(SarError, match="is an export"):
        teach(first, demo / "model.onnx", tmp_path / "taught.pt")
    with pytest.raises(SarError, match="has met every one"):
        teach(first, parent, tmp_path / "taught.pt")


def test_pretrained_points_to_from_when_it_drops_classes(demo, parent, caplog):
    made = parent.description
    network = build_network(made.arch, 2, made.chip)
    load_pretrained(network, demo / "model.pt", made.classes)
    assert "will not know" not in caplog.text
    load_pretrained(network, demo / "model.pt", made.classes[1:])
    assert f"will not know {made.classes[0]}: to keep" in caplog.text


@torch.no_grad()
def test_trying_an_offset_gives_what_a_new_fit_would(lesson):
    """The first topic stands for an earlier lesson's, and keeps its own."""
    model, made = lesson.model.reopen(), lesson.model.description
    first, last = model.topics
    model = replace(model, topics=(replace(first, offset=-0.3), last))
    readout = model.network.read(model.training.chips[-40:].roll(1, -1))
    judge = _judge(model, 1, readout, made)
    for offset in (-9.0, 0.4):
        again = replace(model, topics=(model.topics[0], replace(last, offset=offset)))
        fitted = again.calibrate(made.threshold.keep, made.threshold.confidence, block=made.block)
        known = fitted.score(readout) >= fitted.description.threshold.value
        assert judge({last.name: offset}).equal(known)
