"""Write a data set of simulated chips and scenes."""

import csv
import io
import math
import zlib
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sar_runtime.errors import SarError
from sar_runtime.progress import track
from sar_runtime.writing.atomic import write_atomically
from sar_train.simulated_scene import Scene, simulate_scene
from sar_train.simulator import KNOWN, SIZE, UNKNOWN, Vehicle, simulate_chip

NOTE = "SIMULATED.txt"
SCENES, TRUTH = "scenes", "scenes.csv"
_SCENE_COUNT = 3


def simulate(
    folder: str | PathLike[str],
    train: int = 120,
    test: int = 40,
    unknown: int = 40,
    size: int = SIZE,
    seed: int = 0,
) -> dict[str, int]:
    """Write this many chips of each class to folder/{train,test,unknown}; return the totals.

    A few scenes go to folder/scenes, and the places of their vehicles to folder/scenes.csv.

    Files from an earlier run with the same arguments stay, and the missing ones are added. Any
    other file in those places stops the run before it writes, so that nothing is overwritten and
    simulated chips never mix with a user's.
    """
    if min(train, test, unknown) < 1 or not 32 <= size <= 1024:
        raise SarError("simulating needs one chip or more of each kind, of 32 to 1,024 px")
    folder = Path(folder)
    note = (
        "These chips are simulated. They show made-up vehicles, and figures measured on them\n"
        "say nothing about a real radar. They were made with:\n\n"
        f"sar-data simulate DIR --train {train} --test {test} --unknown {unknown} "
        f"--size {size} --seed {seed}\n"
    )
    files: dict[Path, Callable[[], bytes]] = {folder / NOTE: note.encode}
    totals: Counter[str] = Counter()
    parts = {"train": (KNOWN, train), "test": (KNOWN, test), "unknown": (UNKNOWN, unknown)}
    for part, (vehicles, count) in parts.items():
        for vehicle in vehicles:
            totals[part] += count
            for index in range(count):
                name = f"{part}/{vehicle.name}/{vehicle.name}_{index:04}.png"
                files[folder / name] = partial(_chip, vehicle, index, count, size, seed, name)
    names = (f"sim_scene_{index}.png" for index in range(_SCENE_COUNT))
    scenes = {name: simulate_scene(_generator(seed, name)) for name in names}
    files |= {folder / SCENES / name: partial(_png, each.pixels) for name, each in scenes.items()}
    files[folder / TRUTH] = partial(_truth, scenes)

    tops = [folder / name for name in (NOTE, SCENES, TRUTH, *parts)]
    for path in filter(Path.is_file, chain(tops, *(top.rglob("[!.]*") for top in tops))):
        if path not in files or path.read_bytes() != files.pop(path)():
            raise SarError(
                f"{path} is not what this command would write, and it is left as it is: "
                "choose a new folder"
            )
    for path, content in track("simulating", files.items()):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content())
    return dict(totals)


def _generator(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _chip(vehicle: Vehicle, index: int, count: int, size: int, seed: int, name: str) -> bytes:
    rng = _generator(seed, name)
    aspect = 2 * math.pi * (index + rng.random()) / count
    return _png(simulate_chip(vehicle, aspect, rng, size))


def _png(pixels: NDArray[np.uint8]) -> bytes:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "png")
    return content.getvalue()


def _truth(scenes: dict[str, Scene]) -> bytes:
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerow(("scene", "column", "row", "class"))
    for name, scene in scenes.items():
        writer.writerows((name, each.column, each.row, each.name) for each in scene.vehicles)
    return content.getvalue().encode()
