"""From a trained network to a checkpoint that can decide."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from sar_calib.fit import dirichlet
from sar_calib.fit.network import Network
from sar_calib.fit.scores import DEFAULT_SCORE, Context, Reference, score_type
from sar_calib.fit.selection import norm_ratios
from sar_calib.made_up import CHIPS, score_unknowns
from sar_calib.threshold import CHECK_THE_CHIPS, set_threshold
from sar_runtime.chips import Floats, ReadOptions, find_files
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.conformal import DEFAULT_KEEP
from sar_runtime.description import ChipSpec, ClassFigures, Description
from sar_runtime.errors import SarError, choose
from sar_train.checkpoint import Checkpoint, Source
from sar_train.dataset import ChipSet, load_set
from sar_train.losses import LOSSES

IMPORTED = "imported"
"""The recipe of a network that was trained elsewhere."""
_TRAIN_AGAIN = "look at those chips, and if they are right train longer or with another seed"


@dataclass(frozen=True)
class Calibrator:
    """A network with its two sets of chips: one to fit to, and one for the threshold alone."""

    network: Network
    training: ChipSet
    held: ChipSet
    spec: ChipSpec
    recipe: str
    arch: str
    loss: str
    folder: Path
    read: ReadOptions
    also_trained_on: str | None = None
    """A `HashFilter` of other chips that the weights saw: outliers, or a parent model's."""

    @classmethod
    def reopen(cls, checkpoint: Checkpoint, folder: Path | None = None) -> "Calibrator":
        """Find a checkpoint's chips again. Their hashes give their set and their class."""
        made, source = checkpoint.description, checkpoint.source
        folder = folder or Path(source.folder)
        if not folder.is_dir():
            raise SarError(f"this needs the training chips, which were in {folder}: pass --data")
        found = load_set(
            {str(folder): list(find_files(folder))}, made.chip, source.read, mixed=True
        )
        places = {digest: place for place, digest in enumerate(found.hashes)}
        if lost := len((source.training | source.calibration).keys() - places.keys()):
            raise SarError(f"{lost} of the chips that made this model are not in {folder}")

        def gather(labels: dict[str, int]) -> ChipSet:
            chips = found.windows[[places[digest] for digest in labels]]
            return ChipSet(chips, 0, torch.tensor([*labels.values()]), made.classes, (*labels,))

        training, held = gather(source.training), gather(source.calibration)
        facts = (made.chip, made.recipe, made.arch, made.loss, folder, source.read, made.trained_on)
        return cls(checkpoint.network, training, held, *facts)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.network.read(self.training.chips), self.training.labels)

    @property
    def sample(self) -> tuple[Floats, list[str]]:
        """Training chips to make unknowns from, with their classes."""
        step = -(-len(self.training) // CHIPS)
        return self.training.chips[::step].numpy(), self.training.names[::step]

    def fit_score(self, name: str, block: str) -> dict[str, Tensor]:
        context = self._context(block)
        return score_type(name, context).fit(context, self.reference)

    @torch.no_grad()
    def checkpoint(
        self,
        keep: float = DEFAULT_KEEP,
        confidence: float | None = None,
        score: str = DEFAULT_SCORE,
        block: str | None = None,
    ) -> Checkpoint:
        """Select a block unless one is given, fit the score, and set its threshold."""
        if block is not None:
            choose("block", block, self.network.blocks)
        ratios = norm_ratios(self.network, self.training.chips, self.reference.readout)
        block = block or max(ratios, key=ratios.__getitem__)
        readout = self.network.read(self.held.chips)
        context = self._context(block)
        state = self.fit_score(score, block)
        scorer = score_type(score, context)(context, state)
        scores = scorer(readout).numpy()
        uncertainty = dirichlet.uncertainty(readout.logits).numpy() if context.evidential else None
        advice = CHECK_THE_CHIPS if self.recipe == IMPORTED else _TRAIN_AGAIN
        threshold = set_threshold(scores, self.held.names, keep, confidence, uncertainty, advice)

        def score_chips(chips: Floats) -> Floats:
            made_up: Floats = scorer(self.network.read(torch.from_numpy(chips))).numpy()
            return made_up

        labels, classes = self.held.labels, self.training.classes
        masks = slice(None), readout.logits.argmax(1) == labels, scores >= threshold.value
        counts = (labels[mask].bincount(minlength=len(classes)).tolist() for mask in masks)
        description = Description(
            classes=classes,
            chip=self.spec,
            recipe=self.recipe,
            arch=self.arch,
            loss=self.loss,
            evidential=context.evidential,
            block=block,
            norm_ratios=ratios,
            score=score,
            threshold=threshold,
            held_out=dict(zip(classes, map(ClassFigures, *counts), strict=True)),
            unknowns=score_unknowns(*self.sample, score_chips, threshold.value),
            trained_on=HashFilter(self.also_trained_on, self.training.hashes).text,
            calibrated_on=HashFilter(hashes=self.held.hashes).text,
            origin=threshold.fingerprint,
            versions={name: version(name) for name in ("sar-edge", "torch")},
        )
        source = Source(
            str(self.folder.resolve()),
            self.read,
            self.training.labels_by_hash(),
            self.held.labels_by_hash(),
        )
        return Checkpoint(self.network, description, state, source)

    def _context(self, block: str) -> Context:
        return Context(self.network.head, block, LOSSES[self.loss].evidential)
