"""`evaluate --scenes` on simulated scenes. Most truths are made of the model's own answers."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sar_calib import evaluate_scenes, render_report
from sar_runtime import Recognizer

ARGUMENTS = "--scenes", "secret/scenes", "--truth", "secret/truth.csv"
MPIXEL = 768 * 1024 / 1e6


@pytest.fixture(scope="module")
def answers(demo, model):
    """What a plain scan gives in the first scene."""
    with Recognizer(model) as recognizer:
        return list(recognizer.scan(demo / "chips/scenes/sim_scene_0.png", chips=True))


@pytest.fixture
def scene(demo, tmp_path):
    folder = tmp_path / "secret/scenes/day"
    folder.mkdir(parents=True)
    return Path(shutil.copy(demo / "chips/scenes/sim_scene_0.png", folder / "one.png"))


@pytest.fixture
def truth(tmp_path, scene):
    def write(*rows, header=("scene", "column", "row", "class")):
        with (tmp_path / "secret/truth.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
        return tmp_path / "secret/truth.csv"

    return write


@pytest.fixture
def figures(calib, model):
    def run(*more, code=0):
        done = calib("evaluate", model, *ARGUMENTS, "--json", *more, code=code)
        return json.loads(done.stdout)["scenes"], done.stderr

    return run


def lines(answers, name="one"):
    return [(name, each.column, each.row, each.best_class) for each in answers]


def test_the_simulated_truth_is_where_a_scan_finds_vehicles(demo, model):
    result = evaluate_scenes(model, demo / "chips/scenes", demo / "chips/scenes.csv")
    assert (result.known.found.total, result.unknown.found.total) == (30, 9)
    assert result.curve[-1].found > 0.5


def test_the_figures_are_those_of_a_plain_scan(figures, truth, answers):
    truth(*lines(answers[2:]))
    result, _ = figures("--radius", 0.01)
    kept = [each.decision == "known" for each in answers]
    assert (result["found"]["count"], result["found"]["value"]) == (len(answers) - 2, 1)
    assert result["known"]["right"]["count"] == sum(kept[2:])
    assert (result["false_objects"]["count"], result["false_known"]["count"]) == (2, sum(kept[:2]))
    assert list(result["by_scene"]) == ["day/one.png"]


def test_the_radius_and_the_objectness_are_options(figures, truth, answers):
    best = max(answers, key=lambda each: each.objectness)
    truth(("one", best.column + 10, best.row), header=("scene", "column", "row"))
    assert figures("--radius", 9)[0]["found"]["count"] == 0
    result, _ = figures("--objectness", best.objectness)
    assert (result["found"]["count"], result["false_objects"]["count"]) == (1, 0)
    assert (result["classes"], result["known"], result["radius"]) == ({}, None, 32)


def test_the_area_is_in_pixels_until_a_spacing_is_given(figures, truth, answers):
    truth(*lines(answers))
    result, said = figures()
    assert (result["unit"], result["area"]) == ("Mpixel", pytest.approx(MPIXEL))
    assert "--pixel-spacing gives them a km²" in said
    result, said = figures("--pixel-spacing", "0.2,0.5")
    assert (result["unit"], result["area"]) == ("km2", pytest.approx(MPIXEL * 0.1))
    assert result["found"]["value"] == 1
    assert "only gives their area" in said


def test_missing_unnamed_and_invalid_scenes_are_said(figures, truth, answers, scene):
    shutil.copy(scene, scene.with_name("unnamed.png"))
    scene.with_name("cut.png").write_bytes(scene.read_bytes()[:5000])
    truth(*lines(answers), ("gone", 5, 5, ""), ("cut", 5, 5, ""))
    result, said = figures(code=1)
    assert (result["found"]["total"], result["false_objects"]["count"]) == (len(answers),) * 2
    assert result["area"] == pytest.approx(2 * MPIXEL)
    for text in ("left out (1): gone", "false (1): day/unnamed.png", "day/cut.png: ", "d scenes,"):
        assert text in said


def test_empty_scenes_need_only_a_header(calib, model, truth, answers, read_page):
    truth()
    done = calib("evaluate", model, *ARGUMENTS, "--report", "r.html")
    assert f"all {len(answers)} {len(answers) / MPIXEL:.1f} [" in " ".join(done.stdout.split())
    page = read_page(Path("r.html").read_text("utf-8"))
    assert "Targets found" not in page.text
    assert page.images("png")


@pytest.mark.parametrize(
    ("row", "more", "cause"),
    [
        (("other", 5, 5), (), "line 2: neither other nor any"),
        (("one", 700, 900), (), "line 2: row 900, column 700 is outside"),
        (("one", 5, 5), ("--radius", "nan"), "--radius is a positive"),
        (("one", 5, 5), ("--objectness", 2), "--objectness is above 0"),
        (("one", 5, 5), ("--scenes", "nowhere"), "nowhere does not exist"),
        (("one", 5, 5), ("--scenes", "secret/truth.csv"), "no scene can be scanned"),
        (("one", 5, 5), ("--unknown", "secret"), "--unknown needs --known"),
        (("one", 5, 5), ("--report", "secret/truth.csv"), "replace the input"),
    ],
)
def test_wrong_usage_is_named(calib, model, truth, row, more, cause):
    truth(row)
    assert cause in calib("evaluate", model, *ARGUMENTS, *more, code=2).stderr


def test_what_is_missing_is_named(calib, model, make_model, truth):
    truth((5, 5), header=("column", "row"))
    for arguments, cause in {
        (model,): "give chips with --known, or scenes",
        (model, *ARGUMENTS[:2]): "both --scenes and --truth",
        (model, *ARGUMENTS): "line 2: each target needs its scene",
        (make_model(), *ARGUMENTS): "has no finder",
    }.items():
        assert cause in calib("evaluate", *arguments, code=2).stderr


def test_chips_and_scenes_share_one_result(calib, demo, model, truth, answers, read_page):
    truth(*lines(answers))
    known = "--known", demo / "chips/test"
    alone = json.loads(calib("evaluate", model, *known, "--json").stdout)
    done = calib("evaluate", model, *known, *ARGUMENTS, "--json", "--report", "r.html")
    both = json.loads(done.stdout)
    assert both.pop("scenes")["found"]["count"] == len(answers)
    assert both == alone
    page = read_page(Path("r.html").read_text("utf-8"))
    assert "Confusion matrix" in page.text
    assert "Targets found against false objects" in page.text


@pytest.mark.parametrize("stack", [False, True])
def test_thumbnails_show_the_places_of_the_mistakes(model, truth, answers, scene, read_page, stack):
    pixels, name = np.array(Image.open(scene)), "one"
    if stack:
        np.save(scene.with_suffix(".npy"), [np.full_like(pixels, 9)] * 4 + [pixels])
        scene.unlink()
        name = "one.npy[4]"
    false, *rest = answers
    # The last is named twice, so one of the two is missed.
    given = truth(*lines([*rest, rest[-1]], name))
    page = read_page(render_report(evaluate_scenes(model, scene.parent, given), "model"))
    assert "Targets missed 1 of 1" in page.text
    for target, png in zip((rest[-1], false), page.images("png"), strict=False):
        assert f"row {target.row:.0f}, column {target.column:.0f}" in page.text
        shown = np.ravel(Image.open(io.BytesIO(png)))
        assert np.corrcoef(np.sqrt(target.chip).ravel(), shown)[0, 1] > 0.99


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_paths_are_relative(calib, model, truth, scene, tmp_path, read_page):
    name, label = '"><script>$x^$\x1b[2J.png', '<img src=x onerror="alert(1)">{{7*7}}'
    scene.rename(scene.with_name(name))
    scene.with_name("<iframe>.png").write_bytes(b"\x89PNG")
    given = truth((name, 5, 5, label), (tmp_path / "secret/<u>.png", 5, 5, ""))
    arguments = "--scenes", scene.parents[1], "--truth", given, "--report", "r.html"
    done = calib("evaluate", model, *arguments, code=1)
    html = Path("r.html").read_text("utf-8")
    page = read_page(html)
    assert not {"script", "iframe", "u"} & {tag for tag, _ in page.tags}
    assert not any("onerror" in attributes for _, attributes in page.tags)
    for text in (label, r'day/"><script>$x^$\x1b[2J.png', "day/<iframe>.png", "<u>.png"):
        assert text in page.text
    assert label in done.stdout
    assert "none of the model's classes" in done.stderr
    assert "secret" not in html


def test_a_scene_that_has_since_gone_still_gives_a_page(model, truth, scene, read_page):
    result = evaluate_scenes(model, scene, truth(("one", 5, 5, "")))
    scene.unlink()
    page = read_page(render_report(result, "model"))
    assert (len(page.images("svg+xml")), page.images("png")) == (1, [])
