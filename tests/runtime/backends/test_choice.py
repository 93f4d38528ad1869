"""Choosing and setting up a back end."""

import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from sar_runtime import backends
from sar_runtime.backends import default_threads, open_backend
from sar_runtime.cli.options import backend_options
from sar_runtime.errors import BackendError, SarError
from sar_runtime.model.file import graph_hash


def in_new_process(model, name, home):
    """What a fresh process has loaded once the back end is open, and what it wrote to stderr."""
    code = (
        "import sys; from sar_runtime import Recognizer;"
        "print(Recognizer(sys.argv[1], sys.argv[2]).backend.name, *sys.modules);"
        "print(open('/proc/self/maps').read())"
    )
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_"))}
    command = [sys.executable, "-c", code, model, name]
    done = subprocess.run(command, capture_output=True, text=True, env=kept | {"HOME": str(home)})
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_auto_with_no_driver_is_quiet_and_loads_nothing_for_a_gpu(no_driver, model, tmp_path):
    done = in_new_process(model, "auto", tmp_path)
    assert done.stdout.startswith("cpu ")
    assert done.stderr == ""
    for part in ("libcud", "providers_cuda", "cuda.bindings", "tensorrt", "openvino", "webgpu"):
        assert part not in done.stdout
    assert not list(tmp_path.iterdir()), "telemetry leaves an id in the home folder"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_openvino_never_loads_its_telemetry(start, export, model, tmp_path):
    start(export(), "openvino").close()
    assert "openvino_telemetry" not in in_new_process(model, "openvino", tmp_path).stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("gpu", ["cuda", "tensorrt", "CUDAExecutionProvider"])
def test_a_gpu_that_was_asked_for_never_becomes_the_cpu(no_driver, export, gpu, capfd):
    with pytest.raises(BackendError, match=f"cannot use {gpu}: .*(NVIDIA driver|has no CUDA)"):
        open_backend(export(), gpu)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "TensorrtExecutionProvider"])
def test_onnxruntimes_own_move_to_the_cpu_is_refused(no_driver, export, provider, monkeypatch):
    monkeypatch.setattr("sar_runtime.backends.ort.require_provider", lambda _: None)
    with pytest.raises(BackendError, match=f"cannot use {provider}"):
        open_backend(export(), provider)


def test_auto_says_why_it_passed_a_gpu_over(no_driver, export, monkeypatch, tmp_path):
    monkeypatch.setattr(backends, "require_driver", lambda: None)
    (tmp_path / f"{graph_hash(export().content)}-a-gpu.engine").touch()
    with open_backend(export(), cache=tmp_path) as backend:
        assert backend.name == "cpu"
        assert 0 < backend.device.index("use tensorrt") < backend.device.index("use cuda")


@pytest.mark.parametrize(
    ("backend", "settings", "cause"),
    [
        ("gpu", {}, "no back end 'gpu': choose auto, cpu, cuda"),
        ("CudaExecutionProvider", {}, "has no CudaExecutionProvider, only .*CPUExecutionProvider"),
        ("cpu", {"provider_options": {"device_id": 1}}, "no option device_id"),
        ("auto", {"provider_options": {"device_id": 1}}, "name it in place of auto"),
        ("cpu", {"threads": 0}, "threads must be from 1"),
        ("cpu", {"threads": 10**6}, "threads must be from 1"),
    ],
)
def test_a_wrong_choice_names_its_cause(export, backend, settings, cause):
    with pytest.raises(SarError, match=cause):
        open_backend(export(), backend, **settings)


def test_a_missing_library_names_its_extra(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(BackendError, match=r"openvino is not installed: .* 'openvino' extra"):
        open_backend(export(), "openvino")


def test_openvino_takes_options(start, export):
    start(export(), "openvino", provider_options={"device": "CPU", "NUM_STREAMS": 1}).close()
    for options, cause in [({"device": "FPGA"}, "finds no FPGA"), ({"SPEED": "9"}, "SPEED")]:
        with pytest.raises(BackendError, match=cause):
            open_backend(export(), "openvino", provider_options=options)


@pytest.mark.parametrize("backend", ["cpu", "CPUExecutionProvider"])
@pytest.mark.parametrize(("spin", "stop"), [(True, "0"), (False, "1")])
def test_without_spinning_onnxruntime_is_told_to_let_its_threads_sleep(export, backend, spin, stop):
    with open_backend(export(), backend, 2, spin=spin) as opened:
        options = opened._session.get_session_options()
        assert options.get_session_config_entry("session.force_spinning_stop") == stop


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_threads_follow_the_affinity(export):
    allowed = os.sched_getaffinity(0)
    assert default_threads() == min(4, len(allowed))
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with open_backend(export(), "cpu") as backend:
            assert "1 thread," in backend.device
    finally:
        os.sched_setaffinity(0, allowed)


def test_the_options_fit_open_backend(export, tmp_path):
    @click.command()
    @backend_options
    def command(backend, threads, **rest):
        click.echo(rest["provider_options"])
        click.echo(open_backend(export(), backend, threads, cache=rest["cache"]).device)

    arguments = ["--backend=cpu", "--threads=3", f"--cache={tmp_path}", "--provider-option=a=b=c"]
    assert CliRunner().invoke(command, arguments).stdout.startswith("{'a': 'b=c'}\nCPU, 3 threads")
    assert "is not KEY=VALUE" in CliRunner().invoke(command, ["--provider-option=a"]).stderr
