"""Collect the wheels that install sar-edge on a 64-bit ARM board with no network.

`pip download` evaluates dependency markers for the machine that it runs on, and would fetch the
x86 onnxruntime. This evaluates them for the board.
"""

import subprocess
import sys
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path

import click
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
# Python version, glibc's minor version, kernel release, extra, and what the board needs besides.
BOARDS = {
    "pi-bookworm": ("3.11", 36, "rpi", "", []),
    "pi-trixie": ("3.13", 41, "rpi", "", []),
    "jetpack6": ("3.10", 35, "tegra", "tensorrt", ["numpy<2", "onnxruntime"]),
    "jetpack7": ("3.12", 39, "tegra", "tensorrt", ["onnxruntime"]),
}


def pip(*arguments: str | Path) -> None:
    if code := subprocess.run([sys.executable, "-m", "pip", *arguments]).returncode:
        sys.exit(code)


@click.command(help=__doc__)
@click.argument("board", type=click.Choice(list(BOARDS)))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--extra",
    "extras",
    multiple=True,
    type=click.Choice(["geo", "hdf5", "matlab", "sicd"]),
    help="Also collect what reads these files.",
)
def main(board: str, folder: Path, extras: tuple[str, ...]) -> None:
    python, glibc, release, extra, needed = BOARDS[board]
    markers = {
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "aarch64",
        "platform_release": release,
        "python_version": python,
        "python_full_version": f"{python}.0",
    }
    pip("wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    wheel = max(folder.glob("sar_edge-*.whl"), key=lambda path: path.stat().st_mtime)
    info = next(path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    for requirement in map(Requirement, PathDistribution(info).requires):
        if requirement.marker is None or any(
            requirement.marker.evaluate(markers | {"extra": name}) for name in (extra, *extras)
        ):
            requirement.marker = None
            needed.append(str(requirement))
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    target = [f"--python-version={python}", *(f"--platform={tag}_aarch64" for tag in tags)]
    pip("download", "--only-binary=:all:", "--dest", folder, *target, "pip", *needed)


if __name__ == "__main__":
    main()
