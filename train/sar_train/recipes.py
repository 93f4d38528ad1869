"""Recipes, and the settings of one run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from sar_runtime.chips import ReadOptions
from sar_runtime.description import ChipSpec, Fit, Spacing
from sar_runtime.errors import SarError, choose, option
from sar_runtime.model.threshold import DEFAULT_KEEP
from sar_train.finder import STEPS, require_steps

DEVICES = ("auto", "cpu", "cuda")
BRIGHTNESS = ("keep", "ignore")
AUGMENTS = ("targets", "varied", "ground", "flips", "none")
Augment = Literal["fitted", "targets", "varied", "ground", "flips", "none"]
"""`fitted` leaves the choice among the next three to the chips."""


@dataclass(frozen=True)
class Recipe:
    arch: str
    size: int
    fit: Fit
    eight_bit: bool
    epochs: int
    batch: int
    optimiser: Literal["adam", "adamw", "muon", "sgd"]
    rate: float
    weight_decay: float
    min_steps: int = 0
    """A small set gets more epochs, to reach this many steps. A run that would have twice as many
    gets batches of twice the size, which take less time for each chip."""
    one_cycle: bool = False
    drops: tuple[float, ...] = ()
    """The shares of the run after which the rate is divided by 10."""
    balance: bool = False
    """Repeat the chips of rare classes."""
    revive: bool = False
    """Keep an evidential loss's gradient alive where the true class has no evidence."""
    augment: Augment = "none"
    outliers: float = 0.0
    """Made-up unknown chips for each known one."""
    instance_weight: float = 0.0
    """Of the loss that tells training chips apart, which keeps the detail that distances need."""
    loss: str = "umse"
    score: str = "combined"
    other_archs: tuple[str, ...] = ()
    """Backbones that pretrained weights may have in place of `arch`, unless the user names one."""
    by_arch: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The fields that change when the user names one of these backbones."""

    @property
    def margin(self) -> float:
        """Of ground about a crop that its augmentation draws on, in crops."""
        return 0.0 if self.augment in ("flips", "none") else 0.25

    def margin_for(self, spec: ChipSpec) -> int:
        """The same in pixels, and in whole bins."""
        return int(self.margin * spec.size / spec.binning) * spec.binning * (spec.fit == "crop")


RECIPES = {
    "default": Recipe(
        arch="slim",
        size=64,
        fit="crop",
        eight_bit=False,
        epochs=160,
        batch=32,
        optimiser="muon",
        rate=4e-3,
        weight_decay=0.005,
        min_steps=4000,
        one_cycle=True,
        balance=True,
        revive=True,
        augment="fitted",
        outliers=0.25,
        instance_weight=0.1,
        other_archs=("compact",),
    ),
    "paper": Recipe(
        arch="resnet18",
        size=90,
        fit="resize",
        eight_bit=True,
        epochs=100,
        batch=8,
        optimiser="adam",
        rate=1e-5,
        weight_decay=0.005,
    ),
    "featurenorm": Recipe(
        arch="cifar_resnet18",
        size=32,
        fit="resize",
        eight_bit=True,
        epochs=100,
        batch=128,
        optimiser="sgd",
        rate=0.1,
        weight_decay=5e-4,
        drops=(0.5, 0.75, 0.9),
        augment="flips",
        loss="ce",
        score="feature_norm",
        by_arch={
            "resnet18": {"arch": "cifar_resnet18"},
            "wrn_28_10": {"epochs": 200, "drops": (0.5, 0.75)},
            **{name: {"arch": "cifar_vgg11", "rate": 0.05} for name in ("vgg11", "cifar_vgg11")},
        },
    ),
}


@dataclass(frozen=True)
class Settings:
    """The options of sar-train. None takes the recipe's value."""

    recipe: str = "default"
    arch: str | None = None
    loss: str | None = None
    epochs: int | None = None
    seed: int = 0
    exclude: tuple[str, ...] = ()
    crop: int | None = None
    pixel_spacing: Spacing | None = None
    range_direction: float | str | None = None
    """This and the spacing stand for those of `read`."""
    outliers: Path | None = None
    clutter: Path | None = None
    """The user's own empty scenes, for the finder."""
    finder_steps: int | None = None
    """0 makes no finder."""
    pretrained: Path | None = None
    keep: float = DEFAULT_KEEP
    confidence: float | None = None
    device: str = "auto"
    read: ReadOptions = field(default_factory=ReadOptions)
    binning: int | None = None
    brightness: Literal["keep", "ignore"] | None = None
    augment: Augment | None = None
    group: str | None = None
    """`folder`, or a pattern: chips of one group stay on one side of the held-out split."""

    def __post_init__(self) -> None:
        told = {"pixel_spacing": self.pixel_spacing, "range_direction": self.range_direction}
        given: dict[str, Any] = {name: value for name, value in told.items() if value is not None}
        object.__setattr__(self, "read", replace(self.read, **given))
        choose("device", self.device, dict.fromkeys(DEVICES))
        for name, choices in (("brightness", BRIGHTNESS), ("augment", AUGMENTS)):
            if (value := getattr(self, name)) is not None:
                choose(name, value, dict.fromkeys(choices))
        for name in ("epochs", "binning"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise SarError(f"{option(name)} must be 1 or more, and is {value}")
        require_steps(self.finder_steps)
        # Callers from Python give text for a path, and a list or one name for a tuple.
        exclude = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        object.__setattr__(self, "exclude", tuple(exclude))
        for name in ("outliers", "clutter", "pretrained"):
            if (path := getattr(self, name)) is not None:
                object.__setattr__(self, name, Path(path))

    def changed(self, **changes: Any) -> "Settings":
        """With other values for its own fields, or for those of `read`."""
        own = {each.name for each in fields(self)}
        reading = {name: changes.pop(name) for name in changes.keys() - own}
        settings = replace(self, **changes)
        return replace(settings, read=replace(settings.read, **reading))

    def applied_to(self, recipe: Recipe) -> Recipe:
        """The recipe with the backbone, loss and augmentation that these name."""
        arch = self.arch or recipe.arch
        named = {"arch": arch, "loss": self.loss, "augment": self.augment}
        given: dict[str, Any] = {name: value for name, value in named.items() if value}
        return replace(recipe, **given | dict(recipe.by_arch.get(arch, {})))

    def steps_for_finder(self, recipe: Recipe) -> int:
        """A run with fewer epochs than its recipe's has a finder that is as much shorter."""
        if self.finder_steps is not None:
            return self.finder_steps
        return math.ceil(STEPS * min(1, (self.epochs or recipe.epochs) / recipe.epochs))

    def spec(self, recipe: Recipe) -> ChipSpec:
        """The input's size and kind. `describe_input` adds what the files are."""
        fit: Fit = "crop" if self.crop else recipe.fit
        return ChipSpec(self.crop or recipe.size, fit, eight_bit=recipe.eight_bit)
