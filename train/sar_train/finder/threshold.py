"""Set the finder's threshold on the held-out chips."""

import math

import torch

from sar_train.finder.learning import peaks
from sar_train.finder.network import FinderNetwork
from sar_train.finder.pasting import Paster

KEEP = 0.89
"""Low, because the pastes are harder than real targets: shrunk, dimmed, crowded and cut off. The
last percent would hang on two or three odd chips."""
_IMAGES = 32


@torch.no_grad()
def set_threshold(network: FinderNetwork, paster: Paster, pastes: int, keep: float) -> float:
    """The objectness that `keep` of the paster's chips reach, each pasted about equally often."""
    picks = torch.arange(_IMAGES * math.ceil(pastes / _IMAGES)) % paster.chips
    batches = (
        paster.paste(part[:, None], paster.backgrounds.take(_IMAGES))
        for part in picks.split(_IMAGES)
    )
    logits = torch.cat([peaks(network.cells(pasted.images), pasted) for pasted in batches])
    return float(logits.quantile(1 - keep).sigmoid())
