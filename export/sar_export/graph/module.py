"""The module that is exported: normalisation, network and scores in one."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from sar_calib.fit import dirichlet
from sar_calib.fit.calibrator import Calibrated
from sar_calib.fit.insight import review_outputs
from sar_calib.fit.network import Readout
from sar_calib.fit.scores import Score
from sar_runtime.description import ANSWER, SUMMARY, SUMMARY_COLUMNS


class Graph(nn.Module):
    def __init__(self, model: Calibrated, others: Mapping[str, Score], blocks: bool) -> None:
        """`others` are the scores beside the deciding one; `blocks` adds each block's norm."""
        super().__init__()
        self.network, self.description = model.network, model.description
        self.blocks = blocks
        self.scores = nn.ModuleDict({"score": model.score, **others})
        self.eval()

    def forward(self, chip: Tensor) -> dict[str, Tensor]:
        evidential, block = self.description.evidential, self.description.block
        trace = self.network(chip)
        readout = Readout.of(trace)
        outputs = {"logits": trace.logits, "feature_map": trace.maps[block]}
        outputs |= {name: score(readout) for name, score in self.scores.items()}
        # A copy, because the score may be this very tensor, and each output needs its own.
        outputs["feature_norm"] = readout.norms[block].clone()
        columns = outputs | {
            "best_class": trace.logits.argmax(1).float(),
            "confidence": dirichlet.confidence(trace.logits, evidential),
        }
        if evidential:
            outputs["alpha"] = dirichlet.alpha(trace.logits)
            columns["uncertainty"] = dirichlet.uncertainty(trace.logits)
        outputs |= review_outputs(self.scores["score"], trace, readout)  # type: ignore[arg-type]
        if self.blocks:
            outputs["block_norms"] = torch.stack(list(readout.norms.values()), 1)
        # Stacking would trace to one more node for each column.
        present = [columns[name] for name in SUMMARY_COLUMNS if name in columns]
        summary = torch.cat(present).reshape(len(present), -1).T
        return {SUMMARY: summary, **outputs, ANSWER: torch.cat([summary, trace.logits], 1)}
