"""Weights that sar-train did not write: state dicts, safetensors and pickled torchvision models."""

from sar_train.foreign.pretrained import load_pretrained
from sar_train.foreign.reading import load_any
from sar_train.foreign.rebuilding import Rebuilt, rebuild

__all__ = ["Rebuilt", "load_any", "load_pretrained", "rebuild"]
