"""model.pt: a network with its calibration, in tensors and plain values only."""

import dataclasses
import zipfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import torch
from torch import Tensor

from sar_calib.fit.calibrator import Calibrated, Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.topics import Topic
from sar_runtime.chips import ReadOptions
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import METADATA_KEY, Description
from sar_runtime.errors import ModelError, SarError
from sar_runtime.writing.outputs import CHECKPOINT, Output
from sar_train.backbones.networks import build_network
from sar_train.data.recall import files_in, find_again
from sar_train.finder import STEPS
from sar_train.finder.chips import ChipFiles
from sar_train.finder.making import Finder
from sar_train.recipes import Augment
from sar_train.weights.storage import load_tensors, to_bytes


@dataclass(frozen=True)
class Lesson:
    """Chips that were taught together, after the first training."""

    folder: str
    read: ReadOptions
    topics: tuple[Topic, ...]

    @property
    def hashes(self) -> set[str]:
        return {digest for topic in self.topics for digest in topic.hashes}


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
    lessons: tuple[Lesson, ...] = ()
    """Their chips are in `training` too. `folder` and `read` are those of the others."""

    @property
    def first_training(self) -> dict[str, int]:
        taught = {digest for lesson in self.lessons for digest in lesson.hashes}
        return {digest: label for digest, label in self.training.items() if digest not in taught}


_Source = TypeVar("_Source", Provenance, Lesson)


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
        """The files among which its first chips should be: by default, where they were."""
        record, spec = self.provenance, self.description.chip
        paths = files_in(folder or Path(record.folder))
        return ChipFiles(paths, spec, record.read, record.first_training, record.calibration)

    def reopen(self, folder: Path | None = None) -> Calibrator:
        """Find its chips again. Their hashes give their set and their class."""
        return self.locate(folder)[0]

    def locate(self, folder: Path | None = None, margin: int = 0) -> tuple[Calibrator, Provenance]:
        """As `reopen`, with a margin about each chip, and a record of where the chips are now.

        A taught model's chips lie in several folders. `folder` may hold any that have moved.
        """
        made, record = self.description, self.provenance
        windows: dict[str, Tensor] = {}

        def find(source: _Source, wanted: Collection[str]) -> _Source:
            places = [Path(source.folder)] * bool(record.lessons or not folder)
            places += [folder] if folder else []
            place, found = find_again(wanted, places, made.chip, source.read, margin)
            windows.update(found)
            return dataclasses.replace(source, folder=str(place.resolve()))

        record = find(record, record.first_training | record.calibration)
        lessons = tuple(find(lesson, lesson.hashes) for lesson in record.lessons)

        def gather(recorded: dict[str, int]) -> ChipSet:
            labels = {digest: label for digest, label in recorded.items() if digest in windows}
            chips = torch.stack([windows[digest] for digest in labels])
            return ChipSet(
                chips, margin, torch.tensor([*labels.values()]), made.classes, (*labels,)
            )

        training, held = gather(record.training), gather(record.calibration)
        facts = made.chip, made.recipe, made.arch, made.loss, made.evidential, made.trained_on
        topics = (topic for lesson in lessons for topic in lesson.topics)
        present = tuple(topic for topic in topics if windows.keys() & topic.hashes)
        calibrator = Calibrator(self.network, training, held, *facts, present)
        return calibrator, dataclasses.replace(record, lessons=lessons)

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
            source = msgspec.convert(content["source"], Provenance)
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
        except (
            AttributeError,
            KeyError,
            TypeError,
            RuntimeError,
            zipfile.BadZipFile,
            msgspec.ValidationError,
        ) as error:
            raise ModelError(f"cannot use {path}: it is damaged") from error


def is_ours(content: Any) -> bool:
    return isinstance(content, dict) and METADATA_KEY in content
