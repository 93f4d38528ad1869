import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sar_calib import diagnose
from sar_runtime import Recognizer, SarError
from sar_runtime.description import ClassFigures


@pytest.fixture
def site(demo, tmp_path):
    """A flat folder of 40 changed chips, and four of clutter."""

    def write(change, source="test/*"):
        (tmp_path / "site").mkdir()
        known = sorted(demo.glob(f"chips/{source}/*.png"))
        for path in known[:: len(known) // 40] + sorted(demo.glob("chips/*/sim_clutter/*"))[:4]:
            np.save(tmp_path / "site" / path.stem, change(Image.open(path)))
        return tmp_path / "site"

    return write


def decibels(image):
    return (
        np.rint(20 * np.log10(np.asarray(image, float).clip(1)) / 48 * 255)
        .clip(0, 255)
        .astype("u1")
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda image: image.rotate(180), {"range_direction": "down"}),
        (
            lambda image: image.rotate(90).resize((192, 192), Image.Resampling.NEAREST),
            {"range_direction": "left", "zoom": pytest.approx(2, rel=0.07)},
        ),
        (lambda image: np.asarray(image, float) ** 2, {"scale": "power"}),
        (lambda image: 20 * np.log10(np.asarray(image, float).clip(1) / 999), {"scale": "db"}),
        (decibels, {"scale": "db"}),
    ],
)
def test_it_finds_options_that_work(site, model, change, named):
    folder = site(change)
    found = diagnose(model, folder)
    assert {name: found.options[name] for name in named} == named
    results = list(Recognizer(model, **found.options).predict_files(folder))
    assert np.mean([each.decision == "known" for each in results]) == found.kept_after > 0.7


def test_the_command_gives_flags_that_infer_takes(cli, calib, site, model):
    folder = site(lambda image: image.rotate(180))
    assert "sar-calib diagnose" in cli("sar-runtime", "infer", model, folder).stderr
    flags = json.loads(calib("diagnose", model, folder, "--json").stdout)["options"]
    assert flags[:2] == ["--range-direction", "down"]
    assert f"Add: {' '.join(flags)}" in calib("diagnose", model, folder).stdout
    said = cli("sar-runtime", "infer", model, folder, *flags).stderr
    assert said.count("turned 180° clockwise") == 1
    assert "diagnose" not in said


def test_chips_that_fit_need_nothing_and_clutter_gets_nothing(calib, model, demo):
    for folder, options in (("test", []), ("unknown/sim_clutter", None)):
        done = calib("diagnose", model, demo / "chips" / folder, "--json")
        assert json.loads(done.stdout)["options"] == options


def test_what_the_user_says_is_not_searched(site, model):
    found = diagnose(model, site(lambda image: image.rotate(180)), range_direction="left")
    assert found.options is None


def test_too_few_chips_are_refused(model, demo):
    with pytest.raises(SarError, match="needs 10 chips or more, and could read 3"):
        diagnose(model, sorted(demo.glob("chips/test/*/*"))[:3])


def test_evaluate_and_threshold_point_to_it(calib, site, model):
    Path("known").mkdir()
    site(lambda image: image.rotate(180), "test/sim_tank").rename("known/sim_tank")
    assert "sar-calib diagnose" in calib("evaluate", model, "--known", "known").stderr
    assert "sar-calib diagnose" in calib("threshold", model, "known", "-o", "a", code=1).stderr


def test_a_model_that_guesses_gets_no_advice(calib, make_model, put):
    held_out = {"a": ClassFigures(30, 30, 29), "b": ClassFigures(10, 0, 9)}
    done = calib("diagnose", make_model(held_out=held_out), put("site", range(20)), code=2)
    assert "no better than a guess: it is right on 30 of 40" in done.stderr
    assert not done.stdout
