"""A row for each command, from no chips to a taught model."""

import shutil
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sar_train.simulator import UNKNOWN

from ..processes import Cost, installed, run_whole
from .workshop import NO_FINDER, Workshop

Job = Callable[[Workshop, int], Cost]
"""Runs one program on so many chips."""
_Words = Callable[[Workshop, int], Sequence[object]]
_NAMES = "sar-data", "sar-train", "sar-export", "sar-calib", "sar-runtime"


class Row(NamedTuple):
    job: Job
    chips: int = 2500
    """The usual size."""


def _command(name: str, words: _Words) -> Job:
    return lambda shop, count: run_whole([installed(name), *words(shop, count)])


def _export(*options: str) -> Job:
    return _command(
        "sar-export", lambda shop, n: [shop.checkpoint(n), "-o", shop.scratch / "a.onnx", *options]
    )


def _calib(words: _Words) -> Job:
    return _command("sar-calib", words)


def _sets(shop: Workshop, count: int) -> list[object]:
    folder = shop.simulated(test=count, unknown=count // 5)
    return ["--known", folder / "test", "--unknown", folder / "unknown"]


def _known(shop: Workshop, count: int) -> object:
    return _sets(shop, count)[1]


def _report(shop: Workshop, count: int) -> list[object]:
    return ["evaluate", shop.model(), *_sets(shop, count), "--report", shop.scratch / "a.html"]


def _threshold(shop: Workshop, count: int) -> list[object]:
    return ["threshold", shop.model(), _known(shop, count), "-o", shop.scratch / "a.onnx"]


def _diagnose(shop: Workshop, count: int) -> list[object]:
    return ["diagnose", shop.model(), shop.simulated(train=count) / "train"]


def _review(shop: Workshop, count: int) -> list[object]:
    unknown = shop.simulated(unknown=count) / "unknown"
    return ["review", shop.model(), unknown, "-o", shop.scratch / "review"]


def _teach(shop: Workshop, count: int) -> list[object]:
    """A new class of a 25th as many chips as the parent has."""
    kinds = shop.simulated(unknown=len(UNKNOWN) * count // 25) / "unknown"
    shutil.copytree(kinds / UNKNOWN[0].name, shop.scratch / "new/new")
    parent = shop.checkpoint(count)
    return [shop.scratch / "new", "--from", parent, "-o", shop.scratch / "a.pt", "--epochs", 3]


def _import(shop: Workshop, count: int) -> list[object]:
    """Untrained, which costs the same."""
    import torch
    import torchvision

    folder, weights = shop.simulated(train=count, test=count // 2), shop.scratch / "theirs.pt"
    network = torchvision.models.resnet18(num_classes=len([*(folder / "train").iterdir()]))
    torch.save(network.state_dict(), weights)
    chips = "--data", folder / "train", "--known", folder / "test", "--min-accuracy", 0
    return [weights, *chips, "--loss", "ce", "--recipe", "paper", "--resize", 64, *NO_FINDER]


COMMANDS = {
    "slowest --help": Row(lambda *_: max(run_whole([installed(n), "--help"]) for n in _NAMES)),
    "simulate": Row(lambda shop, count: shop.costs[shop.simulated(train=count)]),
    "train, 3 epochs": Row(lambda shop, count: shop.costs[shop.checkpoint(count)]),
    "export": Row(_export()),
    "export, FP16": Row(_export("--precision", "fp16")),
    "export, INT8": Row(_export("--precision", "int8")),
    "export, all scores": Row(_export("--all-scores")),
    "import ResNet-18, 64 px": Row(_command("sar-export", _import), 100),
    "evaluate": Row(_calib(lambda shop, n: ["evaluate", shop.model(), *_sets(shop, n)])),
    "evaluate with the report": Row(_calib(_report)),
    "blocks": Row(_calib(lambda shop, n: ["blocks", shop.model("--all-scores"), *_sets(shop, n)])),
    "threshold": Row(_calib(_threshold)),
    "diagnose": Row(_calib(_diagnose), 500),
    "review": Row(_calib(_review), 500),
    "teach, 3 epochs": Row(_command("sar-train", _teach), 500),
    "info": Row(_command("sar-runtime", lambda shop, _: ["info", shop.model()])),
    "check": Row(_command("sar-runtime", lambda shop, _: ["check", shop.model()])),
    "check, with chips": Row(
        _command("sar-runtime", lambda shop, n: ["check", shop.model(), _known(shop, n)])
    ),
}
