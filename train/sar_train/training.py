"""Train and calibrate a model from class folders: what sar-train does."""

import hashlib
import logging
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from sar_calib.fit.calibrator import Calibrator
from sar_calib.fit.chip_set import ChipSet
from sar_calib.fit.normalise import KeptLevel
from sar_runtime.chips import find_files
from sar_runtime.chips.grouping import Grouping
from sar_runtime.chips.hashes import HashFilter
from sar_runtime.description import ChipSpec
from sar_runtime.errors import SarError, choose
from sar_runtime.model.threshold import chips_needed
from sar_runtime.model.weaknesses import log_weaknesses
from sar_runtime.writing.outputs import CHECKPOINT, Output
from sar_train.augment.batches import Batches
from sar_train.backbones import BACKBONES
from sar_train.backbones.networks import build_network
from sar_train.checkpoint import Checkpoint
from sar_train.data.defaults import fit_defaults
from sar_train.data.heritage import trained_before
from sar_train.data.input_spec import describe_input
from sar_train.data.loading import class_files, load_set
from sar_train.data.measures import measure
from sar_train.data.sample import Sample
from sar_train.data.split import hold_out, hold_out_groups
from sar_train.finder.chips import ChipFiles
from sar_train.finder.making import FinderMaker
from sar_train.learning import LOSSES
from sar_train.learning.loop import fit
from sar_train.learning.objective import Objective
from sar_train.learning.workers import start_worker
from sar_train.recipes import RECIPES, Recipe, Settings
from sar_train.weights.pretrained import build_pretrained

_log = logging.getLogger(__name__)
DEFAULT_OUTPUT = Path("model.pt")


def train(
    data: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    settings: Settings | None = None,
    recipe: Recipe | str | None = None,
    **changes: Any,
) -> Checkpoint | None:
    """Write a calibrated checkpoint and return it (None on torchrun's other ranks).

    Without an `output` it writes model.pt, if that is new. `changes` are fields of `Settings` or
    of `ReadOptions`. A `recipe` object stands in for the one that they name, to vary it.
    """
    if isinstance(recipe, str):
        recipe, changes = None, changes | {"recipe": recipe}
    data, settings = Path(data), (settings or Settings()).changed(**changes)
    recipe = settings.applied_to(recipe or choose("recipe", settings.recipe, RECIPES))
    loss = choose("loss", recipe.loss, LOSSES)
    choose("backbone", recipe.arch, BACKBONES)
    grouping = Grouping(settings.group, "group") if settings.group else None
    path = Path(output or DEFAULT_OUTPUT)
    target = Output(path, CHECKPOINT, [settings.pretrained], named=output is not None)
    files = class_files(data, exclude=settings.exclude)
    if len(files) < 2:
        raise SarError(f"training needs two or more class folders, and {data} gives {len(files)}")
    _log.info(f"{len(files)} classes: {', '.join(files)}")

    paths = list(chain.from_iterable(files.values()))
    sample = Sample(files)
    spec = describe_input(settings.spec(recipe), sample, settings.read)
    spec, recipe = fit_defaults(spec, recipe, settings, measure(sample, spec, settings.read))
    del sample
    torch.manual_seed(settings.seed)
    if settings.pretrained:
        archs = recipe.arch, *(() if settings.arch else recipe.other_archs)
        arch, network, parent = build_pretrained(archs, spec, settings.pretrained, files)
        recipe = replace(recipe, arch=arch)
    else:
        network, parent = build_network(recipe.arch, len(files), spec), None
    if recipe.revive and loss.evidential:
        torch.nn.init.ones_(network.head.bias)

    margin = recipe.margin_for(spec)
    chips = load_set(files, spec, settings.read, margin)
    met = trained_before(parent, paths, spec, settings.read) if parent else HashFilter()
    used = torch.tensor([digest in met for digest in chips.hashes])
    if grouping:
        needed = chips_needed(settings.keep, settings.confidence)
        mask = hold_out_groups(chips, grouping, settings.seed, needed, used)
    else:
        mask = hold_out(chips, settings.seed, settings.keep, settings.confidence, used)
    outliers = own_outliers(settings, spec, chips)
    held, training = chips.select(mask), chips.shrink(~mask)
    del chips
    if isinstance(network.normalise, KeptLevel):
        network.normalise.fit(training.chips)
    for_finder = ChipFiles(paths, spec, settings.read, {*training.hashes}, {*held.hashes})
    steps = settings.steps_for_finder(recipe)
    # A fault in the user's clutter must show now, not after the classifier's training.
    maker = FinderMaker(for_finder, settings.clutter) if steps and settings.clutter else None

    with start_worker(settings.device) as worker:
        # The name ties the saved state to this very run, so another run never picks it up.
        run = (
            replace(settings, device="auto", keep=0, confidence=None, clutter=None, finder_steps=0),
            recipe,
            worker.count,
            training.hashes,
            training.names,
        )
        key = hashlib.sha256(repr((run, outliers and outliers.hashes)).encode()).hexdigest()[:8]
        resume = path.with_name(f"{path.name}.{key}.resume")
        if worker.rank == 0:
            _log.info(f"{len(training)} chips to train on, {len(held)} to calibrate")
        batches = Batches(training, recipe, spec, outliers, worker.device)
        objective = Objective(network, loss, recipe, len(training))
        losses = fit(
            objective, batches, training.labels, settings.epochs, settings.seed, worker, resume
        )
        if worker.rank:
            return None
    # On the CPU and in the usual layout, as the exporter will see the network.
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    others = HashFilter(met.text, outliers.hashes if outliers else ())
    facts = spec, settings.recipe, recipe.arch, recipe.loss, loss.evidential, others.text
    calibrator = Calibrator(network, training, held, *facts)
    calibrated = calibrator.calibrate(settings.keep, settings.confidence, recipe.score)
    history = replace(calibrated.description, losses=tuple(losses))
    calibrated = replace(calibrated, description=history)
    finder = None
    try:  # An interruption leaves `resume`, from which the same command comes straight back here.
        if steps:
            finder = (maker or FinderMaker(for_finder)).make(steps, settings.seed)
    except Exception as error:
        _log.warning(
            f"the classifier is saved without a finder, which sar-export will try to make: {error}"
        )
    checkpoint = Checkpoint.of(
        calibrated, calibrator, data, settings.read, finder, steps, recipe.augment
    )
    checkpoint = checkpoint.save(target)
    resume.unlink()
    log_weaknesses(checkpoint.description)
    return checkpoint


def own_outliers(settings: Settings, spec: ChipSpec, known: ChipSet) -> ChipSet | None:
    if settings.outliers is None:
        return None
    files = {str(settings.outliers): list(find_files(settings.outliers))}
    outliers = load_set(files, spec, settings.read, known.margin)
    if shared := outliers.shared_with(known):
        raise SarError(f"{shared} chips are both in a class and in {settings.outliers}")
    return outliers
