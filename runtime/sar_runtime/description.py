"""The model description, stored as JSON in the checkpoint and in the ONNX metadata."""

import dataclasses
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import msgspec

from sar_runtime.errors import ModelError, SarError
from sar_runtime.model.class_sets import ClassSets
from sar_runtime.model.migration import migrate
from sar_runtime.model.threshold import Threshold
from sar_runtime.model.unknowns import UnknownScores

FORMAT_VERSION = 2
METADATA_KEY = "sar_edge"
INPUT = "chip"
SUMMARY = "summary"
SUMMARY_COLUMNS = ("best_class", "confidence", "feature_norm", "score", "uncertainty")
"""A model that was not trained on evidence has no last column."""
LOGITS = "logits"
ANSWER = "answer"
"""`summary` and then `logits`: a whole result, so that a back end makes one copy from the device.
A graph of format 1 lacks it."""

Scale = Literal["amplitude", "power", "db", "sqrt"]
Spacing = float | tuple[float, float]
"""Metres from one pixel to the next, or between rows and between columns."""
Direction = float | Literal["unknown"]
"""The way that shadows fall, in degrees clockwise from up."""
DIRECTIONS = {"up": 0.0, "right": 90.0, "down": 180.0, "left": 270.0}
MAX_SIDE = 1024
CEILING = 2.6
"""About where 8-bit products of vehicles saturate."""
Fit = Literal["crop", "resize"]
Precision = Literal["fp32", "fp16", "int8"]


@dataclass(frozen=True)
class ChipSpec:
    """How a chip becomes the graph's input."""

    size: int
    """The input's side, in pixels."""
    fit: Fit = "crop"
    scale: Scale = "amplitude"
    """What the real-valued pixels of the training files meant."""
    pixel_spacing: Spacing | None = None
    eight_bit: bool = False
    """Whether the model depends on 8-bit grey levels, and so refuses other data."""
    range_direction: Direction | None = None
    """That of the training files, and so of any file that says nothing. None if not recorded."""
    mirrored: bool = False
    """Whether the training files, and so the input, are a mirror image of the view from above."""
    north_up: bool = True
    """Whether a turned map grid has `range_direction` once it is north-up, or as it is stored."""
    band: int | None = None
    """This and the rest are the `ReadOptions` that training was given."""
    iq: bool = False
    variable: str | None = None
    max_side: int = MAX_SIDE
    db_range: float | None = None
    bands: int = 1
    """The input's channels. A fitted chip is H×W if there is one, and C×H×W if there are more."""
    least_side: int | None = None
    """A chip with a shorter side is too small to judge. None is half of the crop."""
    calibrated: bool = False
    """Whether the model goes by absolute brightness, so that no step may change a chip's gain."""
    binning: int = 1
    """The graph begins by averaging squares of this side."""
    ceiling: float = CEILING
    """Where the graph clips the root of the amplitude, in units of its mean."""
    any_turn: bool = False
    """Whether the graph averages over the four quarter turns, and so answers alike to each."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one chip in the graph's input."""
        return self.bands, self.size, self.size

    @property
    def input_direction(self) -> float | None:
        """In the graph's input, where range always lies along an axis."""
        known = isinstance(self.range_direction, int | float)
        return round(cast(float, self.range_direction) / 90) % 4 * 90.0 if known else None


@dataclass(frozen=True)
class Probes:
    """Synthetic chips and the graph's answers to them, which every back end must repeat."""

    chips: str
    """Base64 of N×size×size bytes."""
    expected: dict[str, tuple[tuple[float, ...], ...]]
    """By output name, one row for each chip."""


@dataclass(frozen=True)
class FinderSpec:
    """How to use a model's finder. Lengths are pixels at the model's spacing."""

    tile: int
    """The side of its input."""
    stride: int
    """The side of a cell, for which it gives one objectness."""
    margin: int
    """A cell that is this far inside a tile gives the same as it would in any other."""
    chip_side: int
    """Of the chip to cut about a find: the crop, or the typical chip that the model resizes."""
    threshold: float
    keep: float
    """The share of held-out chips that reached it, distorted and pasted into made-up terrain."""
    chips: int
    steps: int
    clutter: bool
    """Whether it also learnt from the user's empty scenes."""
    probes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    bands: int = 1

    def __post_init__(self) -> None:
        lengths = 0 < self.stride <= self.margin < self.tile / 2 and self.chip_side > 0
        if not lengths or self.tile % self.stride or self.margin % self.stride:
            raise ModelError("a finder needs a tile of whole cells that is wider than its margins")

    @property
    def text(self) -> str:
        clutter = ", with clutter" * self.clutter
        return (
            f"objectness {self.threshold:.3g} finds {self.keep * 100:g}% of {self.chips:,} "
            f"held-out chips, distorted in made-up terrain ({self.steps:,} steps{clutter})"
        )


@dataclass(frozen=True)
class ClassFigures:
    """How one class did on its held-out chips, at the model's first threshold."""

    chips: int
    right: int
    kept: int


@dataclass(frozen=True)
class Description:
    """All that a runtime must know about a model besides its graph."""

    classes: tuple[str, ...]
    chip: ChipSpec
    recipe: str
    arch: str
    loss: str
    evidential: bool
    """Whether the logits are evidence. If not, there is no `alpha` and no `uncertainty`."""
    block: str
    norm_ratios: dict[str, float]
    """NormRatio by block, in the network's order."""
    score: str
    """The score that decides: the graph's output `score`."""
    threshold: Threshold
    scores: dict[str, str] = field(default_factory=dict)
    """Every score in the graph, with the name of the output that holds it."""
    outputs: tuple[str, ...] = ()
    precision: Precision = "fp32"
    saturates: bool = False
    """Whether INT8 weights take all 8 bits, which overflows fast products on x86 without VNNI."""
    batch: int | None = None
    """The graph's fixed batch size, or None if it takes any."""
    derived: tuple[str, ...] = ()
    """What the file holds that comes from the training data, in words."""
    held_out: dict[str, ClassFigures] = field(default_factory=dict)
    taught: dict[str, ClassFigures] = field(default_factory=dict)
    """By class, how the chips that were taught later did in cross-validation."""
    unknowns: UnknownScores | None = None
    class_sets: ClassSets | None = None
    """None if not calibrated, and then a result's candidates are its best class alone."""
    typical: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """For each reason to reject a chip, quantiles of its quantity among known chips."""
    losses: tuple[float, ...] = ()
    """The mean training loss of each epoch."""
    trained_on: str | None = ""
    """A `HashFilter` of the chips that the weights or the score saw. None if not recorded."""
    calibrated_on: str | None = ""
    """The same for the chips that set the threshold."""
    lineage: str = ""
    """Names the calibration that it stems from. A checkpoint shares this with its plain export."""
    probes: Probes | None = None
    finder: FinderSpec | None = None
    """None if the file has no finder, and so cannot scan scenes."""
    versions: dict[str, str] = field(default_factory=dict)
    format_version: int = field(default=FORMAT_VERSION, compare=False)
    """That of the text which this was read from. `to_json` writes the present one."""

    def __post_init__(self) -> None:
        chip, scores, sets = self.chip, self.threshold.scores, self.class_sets
        spacing = () if chip.pixel_spacing is None else spacing_pair(chip.pixel_spacing)
        rules = {
            "two or more distinct classes": len(set(self.classes)) == len(self.classes) > 1,
            "an input of 8 to 4096 px": 8 <= chip.size <= 4096,
            "one to four bands": 1 <= chip.bands <= 4,
            "a positive pixel spacing, band and range of decibels": all(
                number is None or number > 0 for number in (*spacing, chip.band, chip.db_range)
            ),
            "a selected block from its NormRatio table": self.block in self.norm_ratios,
            "calibration scores in order": len(scores) > 0 and list(scores) == sorted(scores),
            "a kept rate between 0 and 1": 0 < self.threshold.keep < 1,
            "scores for each kind of made-up unknown": self.unknowns is None
            or bool(self.unknowns.distorted and self.unknowns.look_alikes),
            "candidates with a margin of 0 or more, from enough chips": sets is None
            or (sets.margin >= 0 and 0 < sets.coverage < 1 and len(sets.gaps) <= sets.chips),
            "a positive batch size": self.batch is None or self.batch > 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise ModelError(f"a model description needs {rule}")

    def moved(self, keep: float, confidence: float | None) -> "Description":
        """With the threshold for another promise, unless that would ruin rejection."""
        threshold = self.threshold.moved(keep, confidence)
        falls = threshold.value < self.threshold.value
        if falls and self.unknowns and self.unknowns.ruined_by(threshold.value):
            raise SarError(
                f"keeping {keep * 100:g}% of known chips {self.unknowns.refusal(threshold.value)}: "
                "keep fewer"
            )
        return dataclasses.replace(self, threshold=threshold)

    @property
    def unknowns_accepted(self) -> str:
        """What the threshold lets through, as a sentence."""
        if self.unknowns is None:
            return (
                "this model records no made-up unknowns, so nothing shows what its threshold "
                "accepts: measure that with sar-calib evaluate"
            )
        return (
            f"of made-up unknowns, the threshold accepts {self.unknowns.text(self.threshold.value)}"
        )

    @property
    def candidates_promise(self) -> str:
        """How often a result's candidates hold the true class, as a sentence."""
        if self.class_sets is None:
            return (
                "the candidates are the best class alone, at no stated rate: sar-calib threshold "
                "on class folders calibrates them"
            )
        return self.class_sets.text

    @property
    def answer_outputs(self) -> list[str]:
        """The fewest outputs that, side by side, hold the summary and the logits."""
        return [ANSWER] if ANSWER in self.outputs else [SUMMARY, LOGITS]

    def to_json(self) -> str:
        fields = dataclasses.asdict(self) | {"format_version": FORMAT_VERSION}
        return json.dumps(fields, allow_nan=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> "Description":
        try:
            fields = json.loads(text, parse_float=_finite, parse_constant=_finite)
            version = fields["format_version"]
            if version > FORMAT_VERSION:
                raise ModelError(
                    f"it has format version {version}, and this sar-edge reads up to "
                    f"{FORMAT_VERSION}: upgrade sar-edge"
                )
            description = msgspec.convert(migrate(fields), cls)
        except (
            ValueError,
            KeyError,
            TypeError,
            OverflowError,
            RecursionError,
            msgspec.ValidationError,
        ) as error:
            raise ModelError(f"its description is damaged ({error})") from error
        # Passed over, a field that the model depends on would give wrong answers silently.
        for name in _added(fields, description):
            raise ModelError(f"a later sar-edge gave it the field {name}: upgrade sar-edge")
        return description


def spacing_pair(spacing: Spacing) -> tuple[float, float]:
    return spacing if isinstance(spacing, tuple) else (spacing, spacing)


def spacing_text(spacing: Spacing) -> str:
    return "×".join(dict.fromkeys(f"{metres:.3g}" for metres in spacing_pair(spacing))) + " m"


def direction_text(direction: float | str) -> str:
    """As the option takes it."""
    names = {degrees: name for name, degrees in DIRECTIONS.items()}
    return direction if isinstance(direction, str) else names.get(direction, f"{direction:g}")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is no finite number")
    return number


def _added(fields: dict[str, Any], kept: Any) -> Iterator[str]:
    """The keys, at any depth, that the dataclass or dict which was made of `fields` lacks."""
    kept = kept if isinstance(kept, dict) else vars(kept)
    for name, value in fields.items():
        if name not in kept:
            yield name
        elif isinstance(value, dict):
            yield from _added(value, kept[name])
