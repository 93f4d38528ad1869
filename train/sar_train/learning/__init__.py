"""Losses, optimisers and the training loop. The table of losses loads without PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from sar_runtime.lazy import deferred

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Loss:
    compute: Callable[["Tensor", "Tensor", int], "Tensor"]
    """The mean over a batch, from N×K logits, N labels and the epoch counted from 1."""
    evidential: bool


_loss = partial(deferred, f"{__name__}.losses")

LOSSES = {
    "umse": Loss(_loss("umse"), evidential=True),
    "ce": Loss(_loss("softmax_cross_entropy"), evidential=False),
    "logitnorm": Loss(_loss("logit_norm"), evidential=False),
    "edl": Loss(_loss("edl"), evidential=True),
}
