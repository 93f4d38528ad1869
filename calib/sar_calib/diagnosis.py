"""Find the reading options under which a folder of mostly known chips fits a model.

It compares the scores over many chips, so it chooses one reading for all of them. Choosing a
reading for each chip would accept more unknowns.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from sar_calib.sets.folders import Folder, Skipped
from sar_calib.sets.scoring import open_model
from sar_runtime.chips import ReadOptions, find_files, fit_raster, read_rasters
from sar_runtime.chips.options import as_trained
from sar_runtime.chips.readers import Raster
from sar_runtime.description import ChipSpec, direction_text, spacing_pair
from sar_runtime.errors import InvalidChipError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.threshold import is_known
from sar_runtime.model.weaknesses import GUESSING, weaknesses
from sar_runtime.progress import track
from sar_runtime.recognizer import Recognizer

CHIPS = 100
"""The most that are looked at."""
_FEWEST, _SCOUTS, _FINALISTS = 10, 8, 6
_ZOOMS = (0.55, 0.67, 0.82, 1.0, 1.22, 1.5, 1.85, 2.3, 3.0, 4.0)
"""A model still answers a tenth away from the true size, and 20° away from the true direction."""
_DB_RANGES = (25.0, 35.0, 50.0, 70.0)
_SOME, _MOST = 0.2, 0.6
"""Shares kept. Under the first, the chips are taken for unknown targets."""
_HOPELESS = 0.03
"""If the best finalist keeps less, small steps from it will not reach a fifth."""
_CLEAR = 2.0
"""How many standard errors an option must raise the scores by."""
Reading = dict[str, Any]
"""Fields of `ReadOptions`."""


@dataclass(frozen=True)
class Diagnosis:
    options: Reading | None
    """Keywords for `Recognizer`: empty if the chips fit as they are, None if nothing fits."""
    chips: int
    kept_before: float
    """The share of these chips that the model keeps as they are."""
    kept_after: float
    """The same with the best options, also where those do not fit."""

    @property
    def flags(self) -> list[str] | None:
        """The options as a command line takes them."""
        if self.options is None:
            return None
        words = []
        for name, value in self.options.items():
            if isinstance(value, bool):
                words.append(f"--{'not-' * (not value)}{name}")
            else:
                parts = value if isinstance(value, tuple) else [value]
                text = ",".join(part if isinstance(part, str) else f"{part:g}" for part in parts)
                words += [f"--{name.replace('_', '-')}", text]
        return words


def diagnose(
    model: Folder | ModelFile,
    inputs: Folder | Sequence[Folder],
    *,
    options: ReadOptions | None = None,
    skipped: Skipped | None = None,
    **backend: Any,
) -> Diagnosis:
    """Search direction, mirroring, size and scale. What `options` says already is left as it is."""
    model = open_model(model)
    if guessing := [each for each in weaknesses(model.description) if each.startswith(GUESSING)]:
        raise SarError(
            f"{guessing[0]}. Its scores cannot tell how chips should be read: train a better one"
        )
    # Fitting takes the time, and the graph's own threads would only be in its way.
    settings = {**backend, "threads": backend.get("threads") or 1}
    with Recognizer(model, options=options, **settings) as recognizer:
        told = recognizer.options
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        rasters = _sample(paths, as_trained(told, recognizer.description.chip), skipped)
        return _Search(recognizer, rasters).run()


def _sample(paths: Iterable[Folder], read: ReadOptions, skipped: Skipped | None) -> list[Raster]:
    """From all over the files, and in mixed order, since the first few do the scouting."""
    rng = np.random.default_rng(0)
    files = [file for path in paths for file in find_files(os.fspath(path), skipped)]
    picked = [files[index] for index in rng.permutation(len(files))[: 2 * CHIPS]]
    each = -(-CHIPS // max(1, len(picked)))
    entries = [entry for file in picked for entry in islice(read_rasters(file, read), 4 * each)]
    rasters = [raster for _, raster in entries if isinstance(raster, Raster)]
    if len(rasters) < _FEWEST:
        fault = next((f" ({r})" for _, r in entries if not isinstance(r, Raster)), "")
        raise SarError(f"this needs {_FEWEST} chips or more, and could read {len(rasters)}{fault}")
    return [rasters[index] for index in rng.permutation(len(rasters))[:CHIPS]]


class _Search:
    def __init__(self, recognizer: Recognizer, rasters: list[Raster]) -> None:
        self._recognizer, self._rasters = recognizer, rasters
        self._spec: ChipSpec = recognizer.description.chip
        self._told = told = recognizer.options
        self._scored: dict[ReadOptions, Any] = {}
        turns = told.range_direction is None and self._spec.range_direction != "unknown"
        self._turns, self._mirrors = turns, told.mirrored is None
        self._sizes = not (told.zoom or told.pixel_spacing) and self._spec.fit == "crop"

    def run(self) -> Diagnosis:
        scales = self._scales()
        # A wrong scale lowers the scores far less than a wrong geometry does.
        usable = max(scales, key=lambda each: np.isfinite(self._scores(each, _SCOUTS)).sum())
        coarse = [usable | lie for lie in self._lies()]
        ranked = sorted(track("trying", coarse), key=lambda each: -self._merit(each, _SCOUTS))
        refined = [self._climb(each, scales, 2 * _SCOUTS) for each in ranked[:_FINALISTS]]
        best = max(refined, key=lambda each: self._merit(each, CHIPS))
        if self._kept(best) >= _HOPELESS:
            best = self._simplest(self._climb(best, scales, CHIPS))
        before, after = self._kept({}), self._kept(best)
        # Other builds and steeper looks are kept less often. Some reading always keeps a few more
        # of those, and is no finding unless it mends them.
        if before >= _SOME and after < max(_MOST, before):
            best, after = {}, before
        options = self._as_options(best) if after >= _SOME else None
        return Diagnosis(options, len(self._rasters), before, after)

    def _lies(self) -> Iterator[Reading]:
        """Every direction and size, in coarse steps. Mirroring changes too little to matter yet."""
        directions = [{"range_direction": float(d)} for d in range(0, 360, 30)] * self._turns
        zooms = [{"zoom": zoom} for zoom in _ZOOMS] * self._sizes
        yield {}
        yield from (turn | zoom for turn, zoom in product(directions or [{}], zooms or [{}]))

    def _scales(self) -> list[Reading]:
        if self._spec.eight_bit or self._told.db_range or all(r.scale for r in self._rasters):
            return [{}]
        levels = all(raster.pixels.dtype == np.uint8 for raster in self._rasters)
        decibels: list[Reading] = [{"db_range": span} for span in _DB_RANGES] * levels
        if self._told.scale:
            return [{}, *decibels * (self._told.scale == "db")]
        others = [name for name in ("amplitude", "power", "sqrt", "db") if name != self._spec.scale]
        return [
            {},
            *({"scale": name} for name in others if not (levels and name == "db")),
            *decibels,
        ]

    def _climb(self, reading: Reading, scales: list[Reading], count: int) -> Reading:
        """Change one thing at a time, for as long as that raises the scores."""
        while True:
            best = max([reading, *self._near(reading, scales)], key=lambda r: self._merit(r, count))
            if best is reading:
                return reading
            reading = best

    def _near(self, reading: Reading, scales: list[Reading]) -> Iterator[Reading]:
        yield from (_without(reading, "scale", "db_range") | scale for scale in scales)
        if self._mirrors:
            yield reading | {"mirrored": not reading.get("mirrored", self._spec.mirrored)}
        if (degrees := reading.get("range_direction")) is not None:
            yield from (
                reading | {"range_direction": (degrees + d) % 360} for d in (-15, -5, 5, 15)
            )
        if zoom := reading.get("zoom"):
            yield from (reading | {"zoom": round(zoom * f, 2)} for f in (0.91, 0.96, 1.04, 1.1))

    def _simplest(self, reading: Reading) -> Reading:
        """Drop or round each option, unless the scores clearly need it as it is."""
        for name in list(reading):
            plainer = [_without(reading, name)]
            if name == "range_direction":
                axis = round(reading[name] / 90) * 90.0
                plainer.append(square := reading | {name: axis % 360})
                # So small a turn gains only by the speckle that resampling smooths.
                reading = square if abs(reading[name] - axis) <= 5 else reading
            reading = next((each for each in plainer if not self._beats(reading, each)), reading)
        return reading if self._beats(reading, {}) else {}

    def _beats(self, one: Reading, other: Reading) -> bool:
        first, second = self._scores(one), self._scores(other)
        both = np.isfinite(first) & np.isfinite(second)
        if both.sum() <= np.isfinite(first).sum() / 2:
            return True
        gains = first[both] - second[both]
        return bool(gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains)))

    def _kept(self, reading: Reading) -> float:
        return float(np.mean(is_known(self._scores(reading), self._recognizer.threshold.value)))

    def _merit(self, reading: Reading, count: int) -> float:
        """The mean of the better three quarters, which leaves out unknown and invalid chips."""
        scores = np.sort(self._scores(reading, count))
        return float(scores[len(scores) // 4 :].mean())

    def _scores(self, reading: Reading, count: int = CHIPS) -> Any:
        """Of the first chips, and -inf for an invalid one."""
        options = replace(self._told, **reading)
        done = self._scored.get(options, np.empty(0))
        if rasters := self._rasters[len(done) : count]:
            fitted = {}
            for index, raster in enumerate(rasters):
                with suppress(InvalidChipError):
                    fitted[index] = fit_raster(raster, self._spec, options, quiet=True)
            scores = np.full(len(rasters), -np.inf)
            if fitted:
                scores[list(fitted)] = self._recognizer.fetch([*fitted.values()], ["score"])[0]
            self._scored[options] = np.append(done, np.where(np.isnan(scores), -np.inf, scores))
        return self._scored[options][:count]

    def _as_options(self, reading: Reading) -> Reading:
        """In a user's terms: a direction by name, and a spacing where the model has one."""
        options = dict(reading)
        if "range_direction" in options:
            options["range_direction"] = direction_text(options["range_direction"])
        spacing = self._spec.pixel_spacing
        if "zoom" in options and spacing and len(set(spacing_pair(spacing))) == 1:
            options["pixel_spacing"] = float(
                f"{spacing_pair(spacing)[0] / options.pop('zoom'):.3g}"
            )
        if "db_range" in options:
            options = {"scale": "db"} | options
        return options


def _without(reading: Reading, *names: str) -> Reading:
    return {name: value for name, value in reading.items() if name not in names}
