"""Our TensorRT code against NVIDIA's own libraries, as far as they go without a GPU."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sar_runtime import backends
from sar_runtime.backends import trt_build
from sar_runtime.backends.engine_cache import CacheFile, has_engine
from sar_runtime.backends.trt_build import build_engine, engine_entry
from sar_runtime.errors import BackendError, SarError
from sar_runtime.model.file import ModelFile

pytestmark = pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
_USERS = ("trt.py", "trt_build.py", "trt_log.py", "ort_tensorrt.py")
SOURCES = [Path(backends.__file__).with_name(name) for name in _USERS]


@pytest.fixture(scope="module")
def rtx():
    """TensorRT-RTX, which builds engines through TensorRT's API with no GPU."""
    pytest.importorskip("tensorrt_rtx_libs")
    return pytest.importorskip("tensorrt_rtx_bindings")


@pytest.fixture
def configs(rtx, monkeypatch):
    """The (network, config) of each real build."""
    seen, real = [], rtx.Builder.build_serialized_network

    def record(builder, network, config):
        seen.append((network, config))
        return real(builder, network, config)

    monkeypatch.setattr(rtx.Builder, "build_serialized_network", record)
    return seen


def test_the_finder_builds_an_engine_of_its_own(rtx, export, tmp_path):
    assert build_engine(rtx, export().finder(), "A GPU", tmp_path)
    assert has_engine(export().finder(), tmp_path)
    assert not has_engine(export(), tmp_path)


@pytest.mark.parametrize("kind", ["fp32", "fp16", "int8", "batch4"])
def test_every_export_builds(rtx, configs, export, kind, tmp_path):
    model = export(kind)
    plan = build_engine(rtx, model, "A GPU", tmp_path, workspace_mib=512)
    assert len(plan) > 100_000
    assert engine_entry(rtx, model, "A GPU", tmp_path).read() == plan
    assert has_engine(model, tmp_path)
    assert CacheFile(tmp_path, "timings", "A GPU", rtx.__version__).read()

    ((network, config),) = configs
    assert network.get_flag(rtx.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    assert not config.get_flag(rtx.BuilderFlag.TF32)
    assert config.get_memory_pool_limit(rtx.MemoryPoolType.WORKSPACE) == 512 * 2**20
    assert config.num_optimization_profiles == (1 if kind == "batch4" else 3)
    # The buffers hold float32, and are sized before any chip is seen.
    outputs = [network.get_output(index) for index in range(network.num_outputs)]
    assert {output.name for output in outputs} == set(model.description.outputs)
    assert all(output.dtype == rtx.float32 for output in outputs)
    assert all(-1 not in tuple(output.shape)[1:] for output in outputs)


def test_a_graph_that_does_not_parse_leaves_no_engine(rtx, export, tmp_path):
    broken = dataclasses.replace(export(), content=export().content.replace(b"Relu", b"Rulu"))
    with pytest.raises(BackendError, match=r"TensorRT refuses the graph: .*Rulu"):
        build_engine(rtx, broken, "A GPU", tmp_path)
    assert not list(tmp_path.iterdir())


def test_its_errors_reach_the_caller_and_never_stdout(rtx, export, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(trt_build, "INPUT", "nonesuch")
    with pytest.raises(BackendError, match=r"could not build the engine: .*profile"):
        build_engine(rtx, export(), "A GPU", tmp_path)
    assert capfd.readouterr().out == ""


def test_a_new_threshold_keeps_the_engine(rtx, cli, demo, export, model, tmp_path):
    moved = tmp_path / "moved.onnx"
    cli("sar-calib", "threshold", model, demo / "chips/test", "--keep", 0.8, "-o", moved)
    other = ModelFile.open(moved)
    assert other.hash != export().hash
    engine_entry(rtx, export(), "A GPU", tmp_path).write(b"an engine")
    assert has_engine(other, tmp_path)
    assert engine_entry(rtx, other, "A GPU", tmp_path).read() == b"an engine"


def test_an_unusable_cache_fails_before_the_build(rtx, configs, export, tmp_path):
    engine_entry(rtx, export(), "A GPU", tmp_path).path.mkdir()
    with pytest.raises(SarError, match="cannot write"):
        build_engine(rtx, export(), "A GPU", tmp_path)
    assert not configs


def test_an_engine_is_keyed_by_graph_gpu_and_version(rtx, export, tmp_path, monkeypatch):
    def path(kind="fp32", gpu="A GPU"):
        return engine_entry(rtx, export(kind), gpu, tmp_path).path

    paths = {path(), path("fp16"), path(gpu="../Orin (nvgpu)")}
    monkeypatch.setattr(rtx, "__version__", "99.0")
    assert len(paths | {path()}) == 4
    assert {path.parent for path in paths} == {tmp_path}


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"x" + b[1:], lambda b: b""])
def test_a_damaged_entry_reads_as_missing(tmp_path, damage):
    entry = CacheFile(tmp_path, "engine", "key")
    assert entry.read() is None
    entry.write(b"an engine")
    entry.path.write_bytes(damage(entry.path.read_bytes()))
    assert entry.read() is None


def check_names(module, *files, **variables):
    command = [sys.executable, Path(__file__).with_name("tensorrt_names.py"), module, *files]
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def test_the_name_check_finds_slips(rtx, tmp_path):
    (tmp_path / "old.py").write_text("config.max_workspace_size\ncontext.execute_async_v3(1, 2)")
    report = check_names("tensorrt_rtx_bindings", tmp_path / "old.py")
    assert "no such name: config.max_workspace_size" in report
    assert "wrong arguments: context.execute_async_v3(1, 2)" in report


@pytest.mark.full
@pytest.mark.parametrize(("major", "version"), [(10, "10.3."), (11, "11.")])
def test_names_and_arguments_against_the_real_bindings(
    envs, hollow_library, tmp_path, major, version
):
    # The bindings link gigabytes of libraries. To be read they need only the symbols' names.
    folder = envs / f"tensorrt-{major}"
    for library in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        bindings = folder / "tensorrt_bindings/tensorrt.so"
        hollow_library(tmp_path / f"lib{library}.so.{major}", bindings, "create|get|init")
    variables = {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(tmp_path)}
    report = check_names("tensorrt_bindings", *SOURCES, **variables)
    *slips, total = report.splitlines()
    assert slips == []
    found, calls, _ = total.split()
    assert found.startswith(version)
    assert int(calls) > 20
