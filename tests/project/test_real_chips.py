from pathlib import Path

import numpy as np
import pytest

from sar_calib.metrics import fpr95
from sar_runtime import Recognizer
from sar_runtime.chips import find_files


@pytest.mark.full
def test_a_short_run_on_mstar_classifies_and_rejects(cli, real_data, tmp_path):
    data = real_data / "sar-ood"
    cli(
        "sar-train",
        data / "mstar",
        "-o",
        tmp_path / "model.pt",
        "--epochs",
        50,
        "--finder-steps",
        0,
    )
    cli("sar-export", tmp_path / "model.pt")
    recognizer = Recognizer(tmp_path / "model.onnx")
    known = list(recognizer.predict_files(find_files(data / "mstar/test")))
    assert len(known) == 2425
    assert np.mean([r.best_class == Path(r.path).parent.name for r in known]) > 0.97
    assert 0.9 < np.mean([r.decision == "known" for r in known]) < 0.99
    for folder in (data / "unknown").iterdir():
        unknown = recognizer.predict_files(find_files(folder))
        scores = (np.array([r.score for r in results]) for results in (known, unknown))
        assert fpr95(*scores) < 0.02, folder.name
