"""Open someone else's file, whatever its name, without running any code that it asks for."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from sar_runtime.errors import ModelError
from sar_train.weights.stand_ins import StandIn, stand_ins
from sar_train.weights.storage import load_tensors

CONVERT = (
    "if you trust it, load it where its code is installed with x = torch.load(FILE, "
    "weights_only=False), and torch.save the weights alone: x.state_dict(), or for a dict their "
    "entry, such as x['state_dict']"
)
# Archives that hold a program, by the record that marks them: their name, and their weights.
_PROGRAMS = {
    "constants.pkl": ("TorchScript", "torch.jit.load(FILE).state_dict()"),
    "archive_format": ("a torch.export program", "torch.export.load(FILE).state_dict"),
}
# Before PyTorch 1.6 a file was a row of pickles: this number, two of versions, then the content.
_LEGACY_MAGIC = torch.serialization.MAGIC_NUMBER.to_bytes(10, "little")


def load_any(path: Path) -> Any:
    """A file's content. Beyond tensors and plain values, only torch's and torchvision's layers
    are made; any other object becomes a `StandIn`.
    """
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise ModelError(f"cannot use {path}: {error.strerror}") from error
    if start[8:9] == b"{":  # the header's length, then its JSON
        try:
            return load_file(path)
        except SafetensorError as error:
            raise ModelError(f"cannot use {path}: it is a damaged safetensors file") from error
    try:
        return load_tensors(path)
    except ModelError as refusal:
        try:
            asked = _legacy_stand_ins(path) if _LEGACY_MAGIC in start else _zip_stand_ins(path)
        except ModelError:
            raise
        except Exception:  # a damaged archive or pickle fails in many ways
            raise refusal from None
    allowed = asked | _layers()
    try:
        with torch.serialization.safe_globals([(kind, name) for name, kind in allowed.items()]):
            return load_tensors(path)
    except ModelError as error:
        raise ModelError(
            f"cannot use {path}: it is damaged, or cannot be read without running its pickle; "
            f"{CONVERT}"
        ) from error


def _zip_stand_ins(path: Path) -> dict[str, type[StandIn]]:
    with zipfile.ZipFile(path) as archive:
        records = {name.partition("/")[2]: name for name in archive.namelist()}
        for record, (kind, weights) in _PROGRAMS.items():
            if record in records:
                raise ModelError(
                    f"cannot use {path}: it is {kind}, which is code; if you trust it, save the "
                    f"weights alone with torch.save({weights}, 'weights.pt')"
                )
        with archive.open(records["data.pkl"]) as pickle:
            return stand_ins(pickle)


def _legacy_stand_ins(path: Path) -> dict[str, type[StandIn]]:
    with path.open("rb") as file:
        return [stand_ins(file) for _ in range(4)][-1]


def _layers() -> dict[str, Any]:
    from torchvision import models, ops

    sources = (nn, ops.misc, models.resnet, models.densenet, models.vgg, models.mobilenetv3)
    return {
        f"{kind.__module__}.{kind.__qualname__}": kind
        for source in sources
        for kind in vars(source).values()
        if isinstance(kind, type) and issubclass(kind, nn.Module)
    }
