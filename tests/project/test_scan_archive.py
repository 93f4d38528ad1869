"""examples/scan_archive.py, on clusters that the tests start on loopback."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import distributed
import pytest

from sar_runtime import ReadOptions, Recognizer
from sar_runtime.model.file import ModelFile

EXAMPLE = Path(__file__).parents[2] / "examples/scan_archive.py"


@pytest.fixture(scope="module")
def archive(demo, tmp_path_factory):
    folder = shutil.copytree(demo / "chips/scenes", tmp_path_factory.mktemp("dask") / "archive")
    (folder / "a_cut.png").write_bytes((folder / "sim_scene_0.png").read_bytes()[:5000])
    return folder


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE), run_name="__example__")


def places(targets):
    return sorted((t["path"], t["row"] or 0, t["column"] or 0, t["decision"]) for t in targets)


def run(*arguments, code, **options):
    command = [sys.executable, EXAMPLE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_local_cluster_gives_what_one_scan_does_despite_a_bad_scene(model, archive):
    targets = run(model, "archive", "--workers", 2, code=1, cwd=archive.parent)
    assert places(targets) == places(each.to_dict() for each in Recognizer(model).scan(archive))
    assert [Path(t["path"]).name for t in targets if t["error"]] == ["a_cut.png"]


def test_a_running_cluster_is_used_and_left_as_it_was(model, archive, example):
    scene = archive / "sim_scene_1.png"
    with example["local_cluster"](1) as cluster, distributed.Client(cluster) as client:
        before = client.run(lambda dask_worker: list(dask_worker.plugins))
        targets = run(model, scene, "--scheduler", cluster.scheduler_address, "--mirrored", code=0)
        assert client.run(lambda dask_worker: list(dask_worker.plugins)) == before
        assert list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == [
            1
        ]
    mirrored = Recognizer(model, mirrored=True).scan(scene)
    assert places(targets) == places(each.to_dict() for each in mirrored)


def test_a_file_that_kills_its_worker_stops_nothing(model, archive, example):
    class Dying(example["Scanning"]):
        def setup(self, worker):
            import os

            super().setup(worker)
            scan = self.recognizer.scan
            self.recognizer.scan = lambda p, **k: os._exit(1) if "a_cut" in p else scan(p, **k)

    paths = [str(archive / name) for name in ("a_cut.png", "sim_scene_0.png")]
    scanning = Dying(ModelFile.open(model), "cpu", ReadOptions())
    with example["local_cluster"](1) as cluster, distributed.Client(cluster) as client:
        done = {each[0].path: each for each in example["scan_archive"](client, scanning, paths)}
    assert "KilledWorker" in done[paths[0]][0].error
    assert all(target.error is None for target in done[paths[1]])
