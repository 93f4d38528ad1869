"""The contract in the environments that .ci/full makes."""

import json
import subprocess

import pytest

pytestmark = pytest.mark.full


def test_webgpu_on_software_vulkan(run_suite, envs):
    variables = {"ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1", "SAR_EDGE_REQUIRE": "webgpu"}
    run_suite("test_contract.py", "-k", "webgpu", **variables)


def test_the_versions_of_jetpack_6(run_suite, envs, model):
    programs = envs / "python-3.10/bin"
    report = subprocess.check_output([programs / "sar-runtime", "check", model, "--json"])
    versions = json.loads(report)["versions"]
    found = [versions[name][:5] for name in ("python", "numpy", "onnxruntime-gpu")]
    assert found == ["3.10.", "1.26.", "1.23."]
    run_suite("test_contract.py", "-k", "[cpu or [CPUExec", python=programs / "python")
