"""model.pt: a network with its calibration, in tensors and plain values only."""

import dataclasses
import logging
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from sar_calib.fit.calibrator import Calibrated, Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_runtime.chips import ReadOptions, find_files
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import METADATA_KEY, Description
from sar_runtime.errors import ModelError, SarError, option
from sar_runtime.writing.outputs import CHECKPOINT, Output
from sar_train.backbones.networks import build_network
from sar_train.data.loading import load_set
from sar_train.finder import STEPS
from sar_train.finder.chips import ChipFiles
from sar_train.finder.making import Finder
from sar_train.recipes import Augment
from sar_train.weights.storage import load_tensors, to_bytes

_log = logging.getLogger(__name__)
_MOST_LOST = 0.05
"""Of its chips. Format 1 took a zero border for pixels, and has another hash for such a chip."""


@dataclass(frozen=True)
class Provenance:
    """Which chips a model came from. It holds their hashes, never the chips."""

    folder: str
    read: ReadOptions
    training: dict[str, int]
    """Each chip's label, by its hash."""
    calibration: dict[str, int]
    replaced: tuple[str, ...] = ()
    """The lineages of the checkpoints that the user had this one written over. Their plain exports
    are out of date, and so may be replaced too."""
    finder_steps: int = STEPS
    """What its finder took, or is to take if an export has to make one."""
    augment: Augment = "fitted"
    """The augmentation that it trained with. Format 1 did not record it."""


@dataclass(frozen=True)
class Checkpoint(Calibrated):
    provenance: Provenance
    finder: Finder | None = None

    @classmethod
    def of(
        cls,
        calibrated: Calibrated,
        calibrator: Calibrator,
        folder: Path,
        read: ReadOptions,
        finder: Finder | None = None,
        finder_steps: int = STEPS,
        augment: Augment = "fitted",
    ) -> "Checkpoint":
        """With a record of the chips that `calibrator` holds, which were read from `folder`."""
        training, held = calibrator.training.labels_by_hash(), calibrator.held.labels_by_hash()
        provenance = Provenance(
            str(folder.resolve()), read, training, held, (), finder_steps, augment
        )
        return cls(**vars(calibrated), provenance=provenance, finder=finder)

    def chip_files(self, folder: Path | None = None) -> ChipFiles:
        """The files among which its chips should be: by default, where training found them."""
        record = self.provenance
        folder = folder or Path(record.folder)
        if not folder.is_dir():
            raise SarError(
                f"this needs the training chips, which were in {folder}: pass {option('data')}"
            )
        paths = list(find_files(folder))
        return ChipFiles(
            paths, self.description.chip, record.read, record.training, record.calibration
        )

    def reopen(self, folder: Path | None = None) -> Calibrator:
        """Find its chips again. Their hashes give their set and their class."""
        made, record = self.description, self.provenance
        folder = folder or Path(record.folder)
        files = {str(folder): self.chip_files(folder).paths}
        found = load_set(files, made.chip, record.read, mixed=True)
        places = {digest: place for place, digest in enumerate(found.hashes)}
        wanted = (record.training | record.calibration).keys()
        if lost := len(wanted - places.keys()):
            message = f"{lost} of the chips that made this model are not in {folder}"
            if lost > _MOST_LOST * len(wanted):
                raise SarError(message)
            _log.warning(f"{message}, or now read otherwise: going on without them")

        def gather(recorded: dict[str, int]) -> ChipSet:
            labels = {digest: label for digest, label in recorded.items() if digest in places}
            chips = found.windows[[places[digest] for digest in labels]]
            return ChipSet(chips, 0, torch.tensor([*labels.values()]), made.classes, (*labels,))

        training, held = gather(record.training), gather(record.calibration)
        facts = made.chip, made.recipe, made.arch, made.loss, made.evidential, made.trained_on
        return Calibrator(self.network, training, held, *facts)

    def save(self, output: Path | Output) -> "Checkpoint":
        """Write it, and return it as it was written."""
        output = output if isinstance(output, Output) else Output(output, CHECKPOINT)
        source = self.provenance
        with suppress(SarError):
            earlier = Checkpoint.load(output.path)
            replaced = {*source.replaced, *earlier.provenance.replaced, earlier.description.lineage}
            source = dataclasses.replace(source, replaced=tuple(sorted(replaced)))
        content = {
            METADATA_KEY: self.description.to_json(),
            "network": self.network.state_dict(),
            "score": self.score_state,
            "source": dataclasses.asdict(source),
            "finder": self.finder and self.finder.to_content(),
        }
        output.write(to_bytes(content))
        return dataclasses.replace(self, provenance=source)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Checkpoint":
        return cls.from_content(load_tensors(Path(path)), Path(path))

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
            source = Provenance(
                **content["source"] | {"read": ReadOptions(**content["source"]["read"])}
            )
            if description.trained_on is None:  # format 1 has these in `source` alone
                description = dataclasses.replace(
                    description,
                    chip=dataclasses.replace(
                        description.chip, band=source.read.band, iq=source.read.iq
                    ),
                    trained_on=HashFilter(hashes=source.training).text,
                    calibrated_on=HashFilter(hashes=source.calibration).text,
                )
            finder = Finder.from_content(content["finder"]) if content.get("finder") else None
            checkpoint = cls(network, description, content["score"], source, finder)
            whole = torch.ones(1, *description.chip.shape)
            checkpoint.score(network.read(whole))  # fails if it is not whole
            return checkpoint
        except ModelError as error:
            raise ModelError(f"cannot use {path}: {error}") from error
        except (AttributeError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile) as error:
            raise ModelError(f"cannot use {path}: it is damaged") from error


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and METADATA_KEY in content
