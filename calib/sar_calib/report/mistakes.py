"""The chips that a model got most wrong, with thumbnails."""

import base64
import heapq
import io
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from sar_calib.evaluation import Evaluation
from sar_calib.sets.scoring import Chip
from sar_runtime.chips import Floats, ReadOptions, load_chips
from sar_runtime.description import ChipSpec
from sar_runtime.model.threshold import is_known

_M = TypeVar("_M")
SHOWN = 8
_THUMBNAIL = (128, 128)


@dataclass(frozen=True)
class Mistake:
    chip: Chip
    path: str
    """Below its set's folder."""
    truth: str
    best_class: str
    score: float


@dataclass(frozen=True)
class Gallery(Generic[_M]):
    title: str
    total: int
    worst: list[tuple[_M, str | None]]
    """Each with its thumbnail's data address, or None if its file can no longer be read."""


def worst_mistakes(evaluation: Evaluation) -> list[Gallery[Mistake]]:
    """For each kind of mistake, the chips whose scores lie farthest from the threshold."""
    wrong: list[Mistake] = []
    accepted: list[Mistake] = []
    rejected: list[Mistake] = []
    options = evaluation.answers[0].options
    description, threshold = evaluation.description, evaluation.threshold
    for index, each in enumerate(evaluation.answers):
        best_classes = each.best_classes(description.classes).tolist()
        for chip, best, score in zip(each.chips, best_classes, each.column("score"), strict=True):
            kept = is_known(score, threshold)
            if index and kept:
                kind = accepted
            elif not index and not kept:
                kind = rejected
            elif not index and best != chip.label:
                kind = wrong
            else:
                continue
            kind.append(
                Mistake(chip, each.relative(chip.name), chip.label or each.name, best, score)
            )

    def gallery(title: str, mistakes: list[Mistake]) -> Gallery[Mistake]:
        worst = heapq.nlargest(SHOWN, mistakes, key=lambda m: abs(m.score - threshold))
        shown = [(m, _thumbnail(m.chip, description.chip, options)) for m in worst]
        return Gallery(title, len(mistakes), shown)

    return [
        gallery("Known, wrong and accepted", wrong),
        *([gallery("Unknown and accepted", accepted)] if evaluation.unknown else []),
        gallery("Known and rejected", rejected),
    ]


def _thumbnail(chip: Chip, spec: ChipSpec, options: ReadOptions) -> str | None:
    loaded = load_chips(chip.file, spec, options)
    pixels = next((pixels for name, pixels in loaded if name == chip.name), None)
    return thumbnail(pixels) if isinstance(pixels, np.ndarray) else None


def thumbnail(pixels: Floats) -> str:
    """A data address of a picture of these amplitudes, H×W or C×H×W."""
    # The square root shows shadow and clutter beside the bright scatterers.
    root = np.sqrt(pixels.clip(0))
    if root.ndim == 3:  # One stretch for all bands, so that their ratio shows as colour.
        root = np.dstack(list(root[[0, 1, 2 % len(root)]]))
    grey = (root / (np.quantile(root, 0.998) or 1)).clip(0, 1) * 255
    image, content = Image.fromarray(grey.astype(np.uint8)), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    image.save(content, "png", compress_level=1)  # speckle hardly compresses
    return f"data:image/png;base64,{base64.b64encode(content.getvalue()).decode()}"
