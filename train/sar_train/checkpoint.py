"""model.pt: a network with its calibration, in tensors and plain values only."""

import dataclasses
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sar_calib.fit.network import Network
from sar_calib.fit.scores import Context, Score, score_type
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import METADATA_KEY, Description
from sar_runtime.errors import ModelError, SarError
from sar_runtime.outputs import CHECKPOINT, Output
from sar_train.backbones import build_network
from sar_train.storage import load_tensors, to_bytes


@dataclass(frozen=True)
class Source:
    """Which chips a model came from. It holds their hashes, never the chips."""

    folder: str
    read: ReadOptions
    training: dict[str, int]
    """Each chip's label, by its hash."""
    calibration: dict[str, int]
    replaced: tuple[str, ...] = ()
    """The origins of the checkpoints that the user had this one written over. Their plain exports
    are out of date, and so may be replaced too."""


@dataclass(frozen=True)
class Checkpoint:
    network: Network
    description: Description
    score_state: dict[str, Tensor]
    """What the deciding score was fitted with."""
    source: Source

    @property
    def context(self) -> Context:
        return Context(self.network.head, self.description.block, self.description.evidential)

    @property
    def score(self) -> Score:
        """The deciding score."""
        return score_type(self.description.score, self.context)(self.context, self.score_state)

    def save(self, output: Path | Output) -> "Checkpoint":
        """Write it, and return it as it was written."""
        output = output if isinstance(output, Output) else Output(output, CHECKPOINT)
        source = self.source
        with suppress(SarError):
            earlier = Checkpoint.load(output.path)
            replaced = {*source.replaced, *earlier.source.replaced, earlier.description.origin}
            source = dataclasses.replace(source, replaced=tuple(sorted(replaced)))
        content = {
            METADATA_KEY: self.description.to_json(),
            "network": self.network.state_dict(),
            "score": self.score_state,
            "source": dataclasses.asdict(source),
        }
        output.write(to_bytes(content))
        return dataclasses.replace(self, source=source)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        return cls.from_content(load_tensors(path), path)

    @classmethod
    def from_content(cls, content: Any, path: Path) -> "Checkpoint":
        if not is_ours(content):
            raise ModelError(f"cannot use {path}: sar-train did not write it")
        try:
            with zipfile.ZipFile(path) as archive:  # torch.load ignores the checksums
                if archive.testzip():
                    raise ModelError("it is damaged")
            description = Description.from_json(content[METADATA_KEY])
            network = build_network(description.arch, len(description.classes), description.chip)
            network.load_state_dict(content["network"])
            source = Source(
                **content["source"] | {"read": ReadOptions(**content["source"]["read"])}
            )
            if description.trained_on is None:  # format 1 has the hashes in `source` alone
                description = dataclasses.replace(
                    description,
                    trained_on=HashFilter(hashes=source.training).text,
                    calibrated_on=HashFilter(hashes=source.calibration).text,
                )
            checkpoint = cls(network, description, content["score"], source)
            size = description.chip.size
            checkpoint.score(network.read(torch.ones(1, 1, size, size)))  # fails if it is not whole
            return checkpoint
        except ModelError as error:
            raise ModelError(f"cannot use {path}: {error}") from error
        except (AttributeError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile) as error:
            raise ModelError(f"cannot use {path}: it is damaged") from error


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and METADATA_KEY in content
