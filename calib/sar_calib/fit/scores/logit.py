"""Scores of the logits and the last feature, with nothing to fit."""

import torch
from torch import Tensor

from sar_calib.fit import dirichlet
from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import Score


class Msp(Score):
    """The largest class probability (Hendrycks and Gimpel 2017)."""

    def forward(self, readout: Readout) -> Tensor:
        return dirichlet.confidence(readout.logits, self.parts.evidential)


class MaxLogit(Score):
    """The largest logit (Hendrycks et al. 2022)."""

    def forward(self, readout: Readout) -> Tensor:
        return readout.logits.amax(1)


class MaxNorm(Score):
    """The L2 norm of the pooled feature (Zhang and Xiang 2023)."""

    def forward(self, readout: Readout) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(readout.feature, dim=1)
        return norm


class Dml(MaxNorm):
    """MaxLogit + MaxNorm, as Zhou et al. 2024 compute it."""

    def forward(self, readout: Readout) -> Tensor:
        return readout.logits.amax(1) + super().forward(readout)


class Energy(Score):
    """log Σ exp(logits) (Liu et al. 2020)."""

    def forward(self, readout: Readout) -> Tensor:
        return energy(readout.logits)


class Evidence(Score):
    """1 − uncertainty (Sensoy et al. 2018), so that higher is more familiar."""

    needs_evidence = True

    def forward(self, readout: Readout) -> Tensor:
        return 1 - dirichlet.uncertainty(readout.logits)


class OdinTemperature(Score):
    """ODIN's largest softmax at T = 1000 (Liang et al. 2018), without its input perturbation.

    That probability p differs from 1/K only in its last digits. The score is T(1 − 1/(Kp)),
    which ranks chips alike and keeps float32's precision for the part that varies.
    """

    def forward(self, readout: Readout) -> Tensor:
        gaps = (readout.logits - readout.logits.amax(1, keepdim=True)) / 1000
        # 1 − exp(g) = 2t / (t − 1) with t = tanh(g/2); ONNX has no expm1.
        t = (gaps / 2).tanh()
        return 2000 * (t / (t - 1)).mean(1)


def energy(logits: Tensor) -> Tensor:
    # Written out, because ReduceLogSumExp overflows on WebGPU and in TensorRT 10.1.
    top = logits.amax(1)
    return top + (logits - top[:, None]).exp().sum(1).log()
