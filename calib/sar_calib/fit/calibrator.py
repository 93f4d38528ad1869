"""From a trained network to one that can decide."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from sar_calib.fit import dirichlet
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.insight import typical
from sar_calib.fit.network import Network
from sar_calib.fit.scores import DEFAULT_SCORE, ModelParts, Reference, Score, score_type
from sar_calib.fit.selection import norm_ratios
from sar_calib.fit.topics import Topic, figures_by_class, with_topics
from sar_calib.thresholds.made_up import CHIPS, score_unknowns
from sar_calib.thresholds.setting import CHECK_THE_CHIPS, set_threshold
from sar_runtime.chips import Floats
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import ChipSpec, ClassFigures, Description
from sar_runtime.errors import choose
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.threshold import DEFAULT_KEEP, is_known
from sar_runtime.versions import versions

IMPORTED = "imported"
"""The recipe of a network that was trained elsewhere."""
_TRAIN_AGAIN = "look at those chips, and if they are right train longer or with another seed"


@dataclass(frozen=True)
class Calibrated:
    """A network with all that it needs to decide."""

    network: Network
    description: Description
    score_state: dict[str, Tensor]
    """What the deciding score was fitted with."""

    @property
    def parts(self) -> ModelParts:
        return ModelParts(self.network.head, self.description.block, self.description.evidential)

    @property
    def score(self) -> Score:
        """The deciding score."""
        return score_type(self.description.score, self.parts)(self.parts, self.score_state)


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
    evidential: bool
    also_trained_on: str | None = None
    """A `HashFilter` of other chips that the weights saw: outliers, or a parent model's."""
    topics: tuple[Topic, ...] = ()
    """Those of the training chips that were taught later."""

    @cached_property
    def reference(self) -> Reference:
        taught = tuple(each.read(self.network, self.training, self.spec) for each in self.topics)
        return Reference(self.network.read(self.training.chips), self.training.labels, taught)

    @property
    def sample(self) -> tuple[Floats, list[str]]:
        """Training chips to make unknowns from, with their classes."""
        step = -(-len(self.training) // CHIPS)
        return self.training.chips[::step].numpy(), self.training.names[::step]

    def fit_score(self, name: str, block: str) -> dict[str, Tensor]:
        parts = self._parts(block)
        return score_type(name, parts).fit(parts, self.reference)

    @torch.no_grad()
    def calibrate(
        self,
        keep: float = DEFAULT_KEEP,
        confidence: float | None = None,
        score: str = DEFAULT_SCORE,
        block: str | None = None,
        state: dict[str, Tensor] | None = None,
    ) -> Calibrated:
        """Select a block and fit the score, unless given those, and set the threshold."""
        if block is not None:
            choose("block", block, self.network.blocks)
        ratios = norm_ratios(self.network, self.training.chips, self.reference.readout)
        block = block or max(ratios, key=ratios.__getitem__)
        readout = self.network.read(self.held.chips)
        parts = self._parts(block)
        state = state or self.fit_score(score, block)
        scorer = score_type(score, parts)(parts, state)
        scores = scorer(readout).numpy()
        uncertainty = dirichlet.uncertainty(readout.logits).numpy() if parts.evidential else None
        advice = CHECK_THE_CHIPS if self.recipe == IMPORTED else _TRAIN_AGAIN
        threshold = set_threshold(scores, self.held.names, keep, confidence, uncertainty, advice)

        def score_chips(chips: Floats) -> Floats:
            made_up: Floats = scorer(self.network.read(torch.from_numpy(chips))).numpy()
            return made_up

        labels, classes = self.held.labels, self.training.classes
        masks = slice(None), readout.logits.argmax(1) == labels, is_known(scores, threshold.value)
        counts = (labels[mask].bincount(minlength=len(classes)).tolist() for mask in masks)
        held_out = dict(zip(classes, map(ClassFigures, *counts), strict=True))
        # The cross-validation was of the score that the model had, and says nothing of another.
        taught = figures_by_class(each for each in self.topics if each.score == score)
        for name in {each.name for each in self.topics if not held_out[each.name].chips}:
            held_out[name] = taught.get(name, held_out[name])
        sets = ClassSets.calibrate(readout.logits.numpy(), labels.numpy())
        description = Description(
            classes=classes,
            chip=self.spec,
            recipe=self.recipe,
            arch=self.arch,
            loss=self.loss,
            evidential=parts.evidential,
            block=block,
            norm_ratios=ratios,
            score=score,
            threshold=threshold,
            held_out=held_out,
            taught=taught,
            unknowns=score_unknowns(*self.sample, score_chips, threshold.value),
            class_sets=with_topics(sets, self.topics),
            typical=typical(scorer, readout),
            trained_on=HashFilter(self.also_trained_on, self.training.hashes).text,
            calibrated_on=HashFilter(hashes=self.held.hashes).text,
            lineage=threshold.fingerprint,
            versions=versions("sar-edge", "torch"),
        )
        return Calibrated(self.network, description, state)

    def _parts(self, block: str) -> ModelParts:
        return ModelParts(self.network.head, block, self.evidential)
