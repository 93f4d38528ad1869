"""Train and calibrate a model from class folders: what sar-train does."""

import hashlib
from dataclasses import replace
from itertools import chain
from pathlib import Path

import torch

from sar_runtime.chips import find_files
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.console import say
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, choose
from sar_runtime.outputs import CHECKPOINT, Output
from sar_train.backbones import build_network
from sar_train.batches import Batches
from sar_train.calibration import Calibrator
from sar_train.checkpoint import Checkpoint
from sar_train.coverage import require_coverage
from sar_train.dataset import ChipSet, class_files, load_set
from sar_train.foreign import load_pretrained
from sar_train.heritage import trained_before
from sar_train.loop import fit
from sar_train.losses import LOSSES
from sar_train.objective import Objective
from sar_train.recipes import RECIPES, Recipe, Settings
from sar_train.split import hold_out
from sar_train.summary import print_summary
from sar_train.workers import start_worker

DEFAULT_OUTPUT = Path("model.pt")


def train(
    data: Path, output: Path | None, settings: Settings | None = None, recipe: Recipe | None = None
) -> Checkpoint | None:
    """Write a calibrated checkpoint and return it (None on torchrun's other ranks).

    Without an `output` it writes model.pt, if that is new. `recipe` stands in for the one that the
    settings name, to vary it.
    """
    settings = settings or Settings()
    recipe = recipe or choose("recipe", settings.recipe, RECIPES)
    loss = choose("loss", settings.loss, LOSSES)
    arch, spec = settings.arch or recipe.arch, settings.spec(recipe)
    path = output or DEFAULT_OUTPUT
    target = Output(path, CHECKPOINT, [settings.pretrained], named=output is not None)
    files = class_files(data, exclude=settings.exclude)
    if len(files) < 2:
        raise SarError(f"training needs two or more class folders, and {data} gives {len(files)}")
    say(f"{len(files)} classes: {', '.join(files)}")

    torch.manual_seed(settings.seed)
    network = build_network(arch, len(files), spec)
    parent = load_pretrained(network, settings.pretrained) if settings.pretrained else None
    if recipe.revive and loss.evidential:
        torch.nn.init.ones_(network.head.bias)

    paths = list(chain.from_iterable(files.values()))
    if spec.fit == "crop":
        require_coverage(paths, spec, settings.read)
    margin = spec.size // 4 if recipe.augment and spec.fit == "crop" else 0
    chips = load_set(files, spec, settings.read, margin)
    used = trained_before(parent, chips, paths, spec, settings.read) if parent else None
    mask = hold_out(chips, settings.seed, settings.keep, settings.confidence, used)
    outliers = _own_outliers(settings, spec, chips)
    held, training = chips.select(mask), chips.shrink(~mask)
    del chips

    with start_worker(settings.device) as worker:
        # The name ties the saved state to this very run, so another run never picks it up.
        run = (
            replace(settings, device="", keep=0, confidence=None),
            recipe,
            worker.count,
            training.hashes,
            training.names,
        )
        key = hashlib.sha256(repr((run, outliers and outliers.hashes)).encode()).hexdigest()[:8]
        resume = path.with_name(f"{path.name}.{key}.resume")
        if worker.rank == 0:
            say(f"{len(training)} chips to train on, {len(held)} to calibrate")
        batches = Batches(training, recipe, settings.range_direction, outliers)
        objective = Objective(network, loss, recipe, len(training))
        fit(objective, batches, training.labels, settings.epochs, settings.seed, worker, resume)
        if worker.rank:
            return None
    # On the CPU and in the usual layout, as the exporter will see the network.
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    others = HashFilter(
        parent.description.trained_on if parent else None, outliers.hashes if outliers else ()
    )
    calibrator = Calibrator(
        network,
        training,
        held,
        spec,
        settings.recipe,
        arch,
        settings.loss,
        data,
        settings.read,
        others.text,
    )
    checkpoint = calibrator.checkpoint(settings.keep, settings.confidence).save(target)
    resume.unlink()
    print_summary(checkpoint)
    return checkpoint


def _own_outliers(settings: Settings, spec: ChipSpec, known: ChipSet) -> ChipSet | None:
    if settings.outliers is None:
        return None
    files = {str(settings.outliers): list(find_files(settings.outliers))}
    outliers = load_set(files, spec, settings.read, known.margin)
    if shared := outliers.shared_with(known):
        raise SarError(f"{shared} chips are both in a class and in {settings.outliers}")
    return outliers
