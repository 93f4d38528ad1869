"""FeatureNorm and norm replacement (Yu et al. 2023)."""

from dataclasses import replace

from torch import Tensor

from sar_calib.fit.network import Readout
from sar_calib.fit.scores.base import Score
from sar_calib.fit.scores.logit import Energy, Msp, OdinTemperature


class FeatureNorm(Score):
    """FeatureNorm of the selected block."""

    def forward(self, readout: Readout) -> Tensor:
        return readout.norms[self.parts.block]


class _Replaced(Score):
    """The next base class's score, of the feature × FeatureNorm(selected) / FeatureNorm(last)."""

    def forward(self, readout: Readout) -> Tensor:
        *_, last = readout.norms.values()
        ratio = readout.norms[self.parts.block] / last.clamp(min=1e-12)
        logits = self.parts.head(readout.feature * ratio[:, None])
        return super().forward(replace(readout, logits=logits))


class ReplacedMsp(_Replaced, Msp):
    pass


class ReplacedOdin(_Replaced, OdinTemperature):
    pass


class ReplacedEnergy(_Replaced, Energy):
    pass
