"""A scene with its targets marked, as a PNG."""

import io
from collections import Counter
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from sar_runtime.chips.layout import Pixels
from sar_runtime.scenes.overview import Overview
from sar_runtime.scenes.target import Target
from sar_runtime.text import printable
from sar_runtime.writing.outputs import FileKind, starts_with

_SOFTWARE = "sar-edge scan"
PICTURE = FileKind("a picture of a scan", starts_with(f".PNG.*tEXtSoftware\0{_SOFTWARE}"))

MAX_SIDE = 1600
_MIN_SIDE = 400
"""A smaller scene is enlarged, to make room for names and the legend."""
_COLOURS = {"known": (86, 200, 255), "unknown": (255, 176, 0), "invalid": (255, 255, 255)}
"""Blue and orange stay apart in every common colour blindness. Their shapes differ too."""
_INK = 16, 16, 16
_RADII = 7, 40
_Box = tuple[int, int, int, int]


class Picture:
    """Give it the scene's windows as they are read, and then ask for the `png`."""

    def __init__(self, shape: tuple[int, int], max_side: int = MAX_SIDE) -> None:
        self._overview = Overview(shape, max_side)

    def add(self, top: int, left: int, pixels: Pixels) -> None:
        """A window that lies within the scene, in the scene's own pixels, from any thread.

        It is H×W, or H×W×bands of which the first is shown, with no-data masked or NaN. Any scale
        will do if all windows have one gain. They may overlap, and what none covers stays black.
        """
        self._overview.add(top, left, pixels)

    def png(self, targets: Iterable[Target], size: float = 64) -> bytes:
        """`size` is the side of a mark in the scene's pixels, such as a chip's."""
        scene = Image.fromarray(self._overview.greys())
        zoom = -(-_MIN_SIDE // max(scene.size))
        scene = scene.resize((scene.width * zoom, scene.height * zoom), Image.Resampling.NEAREST)
        scale = zoom / self._overview.step
        canvas = _Canvas(scene)
        radius = round(min(max(size * scale / 2, _RADII[0]), _RADII[1]))
        marks = []
        for target in targets:
            if target.row is not None and target.column is not None:
                x, y = (target.column + 0.5) * scale, (target.row + 0.5) * scale
                if 0 <= x < scene.width and 0 <= y < scene.height:
                    marks.append((target, canvas.mark(target.decision, int(x), int(y), radius)))
        for target, box in marks:
            if target.decision == "known" and target.best_class:
                canvas.name(printable(target.best_class), box)
        canvas.legend(Counter(target.decision for target, _ in marks))
        return _encoded(canvas.image)


class _Canvas:
    """The scene above a strip for the legend, which so hides none of it."""

    def __init__(self, scene: Image.Image) -> None:
        self._em = max(13, max(scene.size) // 56)
        self._font = ImageFont.load_default(self._em)
        width = max(scene.width, 28 * self._em)
        self.image = Image.new("RGB", (width, scene.height + round(2.4 * self._em)), _INK)
        self.image.paste(scene)
        self._draw = ImageDraw.Draw(self.image)
        self._taken = np.zeros((scene.height, width), bool)

    def mark(self, decision: str, x: int, y: int, radius: int) -> _Box:
        """A square if known and a ring if not, with a dark rim to show on any ground."""
        outline = self._draw.rectangle if decision == "known" else self._draw.ellipse
        line = 3 if radius > 12 else 2
        for reach, colour, width in (
            (radius + 1, _INK, line + 2),
            (radius, _COLOURS[decision], line),
        ):
            outline((x - reach, y - reach, x + reach, y + reach), outline=colour, width=width)
        box = x - radius, y - radius, x + radius + 1, y + radius + 1
        self._taken[_window(box)] = True
        return box

    def name(self, text: str, mark: _Box) -> None:
        """On the first side of its mark that is free. In a crowd it is left out."""
        width, height = round(self._draw.textlength(text, self._font)) + 8, self._em + 4
        left, top, right, bottom = mark
        columns, rows = (left, right - width), (top - height, bottom)
        spots = [(x, y) for y in rows for x in columns] + [(right, top), (left - width, top)]
        for x, y in spots:
            space = self._taken[_window((x, y, x + width, y + height))]
            if space.shape == (height, width) and not space.any():
                space[:] = True
                self._draw.rectangle((x, y, x + width - 1, y + height - 1), _COLOURS["known"])
                self._draw.text((x + width / 2, y + height / 2), text, _INK, self._font, "mm")
                return

    def legend(self, counts: Counter[str]) -> None:
        em, top = self._em, len(self._taken)
        self._draw.rectangle((0, top, *self.image.size), _INK)
        x, y = round(1.3 * em), (top + self.image.height) // 2
        for decision in _COLOURS:
            if decision != "invalid" or counts[decision]:
                self.mark(decision, x, y, em // 2)
                text = f"{counts[decision]:,} {decision}"
                self._draw.text((x + em, y), text, (235, 235, 235), self._font, "lm")
                x += 3 * em + round(self._draw.textlength(text, self._font))


def _window(box: _Box) -> tuple[slice, slice]:
    left, top, right, bottom = (max(side, 0) for side in box)
    return slice(top, bottom), slice(left, right)


def _encoded(image: Image.Image) -> bytes:
    """Speckle does not compress, so a palette of 64 greys and the marks' shades saves most."""
    shades = [np.linspace(_INK, _COLOURS[decision], 16) for decision in ("known", "unknown")]
    colours = np.vstack([np.linspace((0, 0, 0), (255, 255, 255), 64), *shades])
    palette = Image.new("P", (1, 1))
    palette.putpalette(colours.round().astype(np.uint8).tobytes())
    notes, file = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("Software", _SOFTWARE)
    image.quantize(palette=palette, dither=Image.Dither.NONE).save(file, "PNG", pnginfo=notes)
    return file.getvalue()
