"""The NVIDIA back ends on a GPU. Skipped without one."""

import pytest
from click.testing import CliRunner

from sar_runtime.backends import open_backend
from sar_runtime.backends.engine_cache import CacheFile
from sar_runtime.cli.build import build
from sar_runtime.errors import BackendError


@pytest.fixture
def engine(start, export, tmp_path, caplog):
    """The path of a new engine in the cache `tmp_path`."""
    start(export(), "tensorrt", cache=tmp_path).close()
    assert "building" in caplog.text
    caplog.clear()
    (path,) = tmp_path.glob("*.engine")
    return path


@pytest.mark.parametrize("gpu", ["cuda", "tensorrt"])
def test_the_default_model_replays_graphs(start, export, gpu):
    with start(export(), gpu) as backend:
        assert ", CUDA graphs" in backend.device


@pytest.mark.parametrize("gpu", ["cuda", "tensorrt"])
@pytest.mark.parametrize(("index", "cause"), [("99", "INVALID_DEVICE"), ("x", "is a number")])
def test_a_wrong_device_is_named(start, export, gpu, index, cause):
    start(export(), gpu).close()
    with pytest.raises(BackendError, match=cause):
        open_backend(export(), gpu, provider_options={"device_id": index})


def test_auto_takes_cuda_without_an_engine(start, export, tmp_path):
    start(export(), "cuda").close()
    with open_backend(export(), cache=tmp_path) as backend:
        assert backend.name == "cuda"


def test_auto_takes_tensorrt_once_it_is_built(export, engine, tmp_path, caplog):
    with open_backend(export(), cache=tmp_path) as backend:
        assert backend.name == "tensorrt"
    with open_backend(export("fp16"), cache=tmp_path) as backend:
        assert backend.name != "tensorrt"
    assert "building" not in caplog.text


def test_a_damaged_tensorrt_engine_is_rebuilt_but_never_by_auto(export, engine, tmp_path):
    damaged = engine.read_bytes()[:-100]
    engine.write_bytes(damaged)
    with open_backend(export(), cache=tmp_path) as backend:
        assert backend.name != "tensorrt"
        assert "run sar-runtime build" in backend.device
    assert engine.read_bytes() == damaged
    open_backend(export(), "tensorrt", cache=tmp_path).close()
    assert CacheFile(tmp_path, "engine", engine.stem).read()


def test_an_engine_that_tensorrt_refuses_is_rebuilt(export, engine, tmp_path):
    entry = CacheFile(tmp_path, "engine", engine.stem)
    entry.write(b"from another build of TensorRT")
    open_backend(export(), "tensorrt", cache=tmp_path).close()
    assert len(entry.read()) > 10_000


def test_build_replaces_the_tensorrt_engine(model, engine, tmp_path):
    before = engine.stat().st_ino
    done = CliRunner().invoke(build, [str(model), "--cache", str(tmp_path), "--workspace", "256"])
    assert (done.exit_code, done.stdout) == (0, f"{engine}\n")
    assert engine.stat().st_ino != before
