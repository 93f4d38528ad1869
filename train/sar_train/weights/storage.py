"""PyTorch files: written atomically, and read through torch's allow-list only."""

import io
import warnings
from pathlib import Path
from typing import Any

import torch

from sar_runtime.errors import ModelError
from sar_runtime.writing.atomic import write_atomically


def to_bytes(content: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


def save_tensors(content: dict[str, Any], path: Path) -> None:
    write_atomically(path, to_bytes(content))


def load_tensors(path: Path) -> Any:
    try:
        # Given a path, torch.load would choose the format by the file's name.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return torch.load(file, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ModelError(f"cannot use {path}: {error.strerror}") from error
    except Exception as error:  # the unpickler has no error class of its own
        raise ModelError(f"cannot use {path}: it is damaged, or not a PyTorch file") from error
