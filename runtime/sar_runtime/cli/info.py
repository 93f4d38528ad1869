"""sar-runtime info."""

import dataclasses
import json
from typing import Any

import click

from sar_runtime.cli.console import print_table
from sar_runtime.description import direction_text, spacing_text
from sar_runtime.model.file import ModelFile
from sar_runtime.model.weaknesses import weaknesses
from sar_runtime.text import printable


@click.command()
@click.argument("model")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def info(model: str, as_json: bool) -> None:
    """Describe a model without running it."""
    file = ModelFile.open(model)
    if as_json:
        click.echo(json.dumps(_record(file), indent=2, allow_nan=False))
        return
    for label, text in _facts(file):
        click.echo(f"{label:15}{printable(text)}")
    if figures := file.description.held_out:
        click.echo()
        counts = [(name, *map(str, dataclasses.astuple(each))) for name, each in figures.items()]
        print_table(("class", "held out", "right", "kept"), counts)
    click.echo()
    block, ratios = file.description.block, file.description.norm_ratios
    rows = [(name, f"{ratio:.3f}", "selected" * (name == block)) for name, ratio in ratios.items()]
    print_table(("block", "NormRatio", ""), rows)


def _record(file: ModelFile) -> dict[str, Any]:
    model = file.description
    record = dataclasses.asdict(model)
    for bulky in ("probes", "unknowns", "trained_on", "calibrated_on"):
        del record[bulky]
    if model.finder:
        del record["finder"]["probes"]
    shares = model.unknowns and model.unknowns.accepted(model.threshold.value)
    record["unknowns_accepted"] = shares and dict(
        zip(("distorted", "look_alikes"), shares, strict=True)
    )
    record["warnings"] = weaknesses(model)
    record["threshold"]["chips"] = len(record["threshold"].pop("scores"))
    return {"model": file.hash, "bytes": len(file.content), **record}


def _facts(file: ModelFile) -> list[tuple[str, str]]:
    model = file.description
    chip, threshold = model.chip, model.threshold
    fit = "centre crop" if chip.fit == "crop" else "whole chip resized"
    spacing = (
        f"{spacing_text(chip.pixel_spacing)} a pixel"
        if chip.pixel_spacing
        else "spacing not stated"
    )
    direction = (
        "not recorded" if chip.range_direction is None else direction_text(chip.range_direction)
    )
    told = {"band": chip.band, "variable": chip.variable, "dB from black to white": chip.db_range}
    files = [f"range direction {direction}", *["mirrored"] * chip.mirrored, *["I and Q"] * chip.iq]
    files += ["turned map grids as they are stored"] * (not chip.north_up)
    files += [f"{name} {value}" for name, value in told.items() if value]
    levels = f", {chip.bands} bands" * (chip.bands > 1) + ", 8-bit only" * chip.eight_bit
    levels += ", calibrated brightness" * chip.calibrated
    levels += f", binned by {chip.binning}" * (chip.binning > 1)
    files += ["any quarter turn answers alike"] * chip.any_turn
    files += [f"at least {chip.least_side} px a side"] * bool(chip.least_side)
    sure = f"with confidence {threshold.confidence:g}" if threshold.confidence else "on average"
    promise = f"keeps {threshold.keep * 100:g}% of known chips {sure}"
    derived = model.derived or ("nothing listed",)
    return [
        ("model", f"{file.hash}, {len(file.content) / 1e6:.2f} MB, {model.precision}"),
        ("classes", ", ".join(model.classes)),
        ("input", f"{chip.size}x{chip.size} px, {fit}, {chip.scale}, {spacing}{levels}"),
        ("files", ", ".join(files)),
        ("batch", str(model.batch or "any")),
        ("network", f"{model.arch}, {model.loss} loss, {model.recipe} recipe"),
        ("score", model.score),
        ("threshold", f"{threshold.value:.6g}: {promise} (set on {len(threshold.scores):,})"),
        ("", threshold.luck),
        *(
            ("taught", f"{name}: outside that promise; cross-validation kept {n.kept} of {n.chips}")
            for name, n in model.taught.items()
        ),
        ("accepts", model.unknowns.text(threshold.value) if model.unknowns else "not recorded"),
        ("candidates", model.candidates_promise),
        *(("warning", text) for text in weaknesses(model)),
        ("finder", model.finder.text if model.finder else "none, so it cannot scan scenes"),
        ("scores", ", ".join(model.scores)),
        ("outputs", ", ".join(model.outputs)),
        *(("" if index else "from training", text) for index, text in enumerate(derived)),
        ("made with", ", ".join(f"{name} {version}" for name, version in model.versions.items())),
    ]
