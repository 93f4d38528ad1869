"""`sar-runtime bench` times a scene too."""

import json

import numpy as np
import pytest

QUICK = "--seconds", 0.01, "--batch", 1


def test_a_made_up_scene_ignores_the_options_of_the_chips(run, scanning):
    report = json.loads(run("bench", scanning, *QUICK, "--zoom", 1.5, "--json").out)
    scene = report["backends"][0]["scene"]
    assert (report["scene"], scene["mpixel"], scene["targets"]) == ("made-up", 4096**2 / 1e6, 64)
    assert scene["mpixel_per_second"] == pytest.approx(scene["mpixel"] / scene["seconds"])


def test_the_users_scene_is_read_with_the_options(run, scanning, scene, tmp_path):
    np.save(tmp_path / "db.npy", 20 * np.log10(scene()) - 60)
    command = "bench", scanning, *QUICK, "--scene", tmp_path / "db.npy"
    rows = [line.split() for line in run(*command, "--scale", "db").out.splitlines()]
    assert ["a", "scene", "of", "0.2", "Mpixel"] in rows
    assert ["targets", "3"] in rows
    assert "negative pixels" in run(*command, code=2).err


def test_a_scene_needs_a_finder(run, tiny):
    assert "no finder" in run("bench", tiny, "--scene", tiny, code=2).err
