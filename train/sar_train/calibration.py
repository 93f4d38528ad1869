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
from sar_calib.threshold import set_threshold
from sar_runtime.chips import ReadOptions, find_files
from sar_runtime.conformal import DEFAULT_KEEP
from sar_runtime.description import ChipSpec, Description
from sar_runtime.errors import SarError, choose
from sar_train.checkpoint import Checkpoint, Source
from sar_train.dataset import ChipSet, load_set
from sar_train.losses import LOSSES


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

    @classmethod
    def reopen(cls, checkpoint: Checkpoint, folder: Path | None = None) -> "Calibrator":
        """Find a checkpoint's chips again. Their hashes give their set and their class."""
        made, source = checkpoint.description, checkpoint.source
        folder = folder or Path(source.folder)
        if not folder.is_dir():
            raise SarError(f"this needs the training chips, which were in {folder}: pass --data")
        found = load_set({str(folder): list(find_files(folder))}, made.chip, source.read)
        places = {digest: place for place, digest in enumerate(found.hashes)}
        if lost := len((source.training | source.calibration).keys() - places.keys()):
            raise SarError(f"{lost} of the chips that made this model are not in {folder}")

        def gather(labels: dict[str, int]) -> ChipSet:
            chips = found.windows[[places[digest] for digest in labels]]
            return ChipSet(chips, 0, torch.tensor([*labels.values()]), made.classes, (*labels,))

        training, held = gather(source.training), gather(source.calibration)
        facts = (made.chip, made.recipe, made.arch, made.loss, folder, source.read)
        return cls(checkpoint.network, training, held, *facts)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.network.read(self.training.chips), self.training.labels)

    def fit_score(self, name: str, block: str) -> dict[str, Tensor]:
        context = self._context(block)
        return score_type(name, context).fit(context, self.reference)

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
        with torch.no_grad():
            scores = score_type(score, context)(context, state)(readout).numpy()
        uncertainty = dirichlet.uncertainty(readout.logits).numpy() if context.evidential else None
        description = Description(
            classes=self.training.classes,
            chip=self.spec,
            recipe=self.recipe,
            arch=self.arch,
            loss=self.loss,
            evidential=context.evidential,
            block=block,
            norm_ratios=ratios,
            score=score,
            threshold=set_threshold(scores, self.held.names, keep, confidence, uncertainty),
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
