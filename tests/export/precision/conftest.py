import functools

import numpy as np
import pytest

from sar_runtime.backends import open_backend
from sar_runtime.model.file import ModelFile
from sar_runtime.writing.outputs import MODEL, Output


@pytest.fixture(scope="session")
def calibrator(demo):
    pytest.importorskip("torch")
    from sar_train.checkpoint import Checkpoint

    return Checkpoint.load(demo / "model.pt").reopen(demo / "chips/train")


@pytest.fixture(scope="session")
def fp32(model):
    return ModelFile.open(model)


@pytest.fixture(scope="session")
def converted(fp32, calibrator):
    from sar_export.precision import convert

    return functools.cache(lambda kind: convert(fp32, kind, calibrator.training, calibrator.held))


@pytest.fixture(scope="session")
def fetch():
    """fetch(model, chips) gives every output by name."""

    def run(model, chips, backend="cpu"):
        names = model.description.outputs
        with open_backend(model, backend, 1) as opened:
            return dict(zip(names, opened.run(np.ascontiguousarray(chips), names), strict=True))

    return run


@pytest.fixture(scope="session")
def export_network(calibrator, tmp_path_factory):
    """Export any network, trained or not, in FP32 with the energy score."""
    from dataclasses import replace

    import torch

    from sar_export.exporting import ExportOptions, write_model

    def run(network, score="energy"):
        few = calibrator.training.select(torch.arange(len(calibrator.training)) % 16 == 0)
        held = calibrator.held.select(torch.arange(len(calibrator.held)) % 4 == 0)
        other = replace(
            calibrator, network=network.eval(), training=few, held=held, loss="ce", evidential=False
        )
        checkpoint = other.calibrate(score=score, block=next(iter(network.blocks)))
        path = tmp_path_factory.mktemp("network") / "model.onnx"
        return write_model(checkpoint, None, Output(path, MODEL), ExportOptions())

    return run
