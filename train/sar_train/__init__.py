"""Train and calibrate a classifier that can say unknown."""

import logging
from typing import TYPE_CHECKING

from sar_runtime.lazy import public_names

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = ["RECIPES", "Checkpoint", "Settings", "simulate", "teach", "train"]

if TYPE_CHECKING:
    from sar_train.checkpoint import Checkpoint
    from sar_train.recipes import RECIPES, Settings
    from sar_train.simulated_set import simulate
    from sar_train.teaching import teach
    from sar_train.training import train
else:
    __getattr__, __dir__ = public_names(
        __name__,
        {
            "train": "training",
            "teach": "teaching",
            "Settings": "recipes",
            "RECIPES": "recipes",
            "Checkpoint": "checkpoint",
            "simulate": "simulated_set",
        },
    )
