"""Compare an exported graph with the PyTorch module that it came from."""

import numpy as np
import torch

from sar_export.graph.module import Graph
from sar_runtime.backends import Backend
from sar_runtime.chips import Floats
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS
from sar_runtime.errors import CheckError

TOLERANCE = 1e-3
"""Of an output's largest value. Float32 sums in another order stay far below it."""


def compare(graph: Graph, backend: Backend, chips: Floats) -> float:
    """The largest relative difference in any output, on N×C×H×W chips, alone and as a batch."""
    with torch.no_grad():
        expected = {name: x.numpy() for name, x in graph(torch.from_numpy(chips)).items()}
    worst = 0.0
    for count in (len(chips), 1):
        for name, got in zip(expected, backend.run(chips[:count], list(expected)), strict=True):
            want = expected[name][:count]
            if got.shape != want.shape:
                raise CheckError(f"the exported {name} has shape {got.shape}, not {want.shape}")
            if name == SUMMARY:
                # Classes are compared by their logits, since near ties may fall either way.
                logits, best, want = (
                    expected["logits"][:count],
                    SUMMARY_COLUMNS.index("best_class"),
                    want.copy(),
                )
                got[:, best] = logits[np.arange(count), got[:, best].astype(int)]
                want[:, best] = logits.max(1)
            error = float(np.abs(got - want).max() / max(np.abs(expected[name]).max(), 0.05))
            if not error <= TOLERANCE:
                raise CheckError(
                    f"the exported {name} differs from PyTorch's by {error:.2g} of its range "
                    f"(at most {TOLERANCE:g} passes), so nothing was written"
                )
            worst = max(worst, error)
    return worst
