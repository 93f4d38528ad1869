"""The sar-export command."""

import atexit
import gc
import shlex
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from sar_runtime.chips import ReadOptions
from sar_runtime.cli.console import Command, say
from sar_runtime.cli.options import FOLDER, SHARE, FiniteRange, read_options
from sar_runtime.description import ChipSpec, Precision
from sar_runtime.errors import SarError
from sar_runtime.model.threshold import DEFAULT_KEEP
from sar_train.cli.options import finder_options
from sar_train.learning import LOSSES
from sar_train.recipes import RECIPES

_FOR_IMPORTS = (
    *("known", "arch", "loss", "recipe", "crop", "resize", "mean", "std"),
    *("classes", "min_accuracy"),
)


def _numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    return text and [FiniteRange(-1e6, 1e6)(part) for part in text.split(",")]


@click.command(cls=Command)
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="By default CHECKPOINT with the ending .onnx.",
)
@click.option(
    "--precision", type=click.Choice(get_args(Precision)), default="fp32", show_default=True
)
@click.option(
    "--score",
    help="The score that decides, in place of the checkpoint's. An unknown name lists them all.",
)
@click.option("--block", help="The block for FeatureNorm, in place of NormRatio's choice.")
@click.option(
    "--keep",
    type=SHARE,
    help=f"Share of known chips to keep; by default the checkpoint's, or {DEFAULT_KEEP}.",
)
@click.option(
    "--confidence", type=SHARE, help="Keep that share with this probability, not just on average."
)
@click.option(
    "--data", type=FOLDER, help="The training chips; by default where training found them."
)
@click.option(
    "--all-scores",
    is_flag=True,
    help="Add every score and every block's norm, at some cost in speed.",
)
@click.option("--batch", type=click.IntRange(1, 4096), help="Fix the batch size, as DLA needs.")
@finder_options
@click.option(
    "--known", type=FOLDER, help="Imported: class folders of chips that the network never saw."
)
@click.option("--arch", help="Imported: the backbone; by default the one that the weights fit.")
@click.option("--loss", type=click.Choice(list(LOSSES)), help="Imported: what it was trained with.")
@click.option(
    "--recipe",
    type=click.Choice(["paper"]),
    help=f"Imported: resize to {RECIPES['paper'].size} px, with ImageNet's mean and deviation.",
)
@click.option(
    "--crop", type=click.IntRange(8, 1024), metavar="PX", help="Imported: it takes a centre crop."
)
@click.option(
    "--resize",
    type=click.IntRange(8, 1024),
    metavar="PX",
    help="Imported: it takes the whole chip, resized.",
)
@click.option(
    "--mean", callback=_numbers, metavar="M[,M,M]", help="Imported: subtracted from grey / 255."
)
@click.option(
    "--std", callback=_numbers, metavar="S[,S,S]", help="Imported: what the result is divided by."
)
@click.option(
    "--classes",
    metavar="A,B,...",
    help="Imported: the order of its logits; by default the sorted folder names.",
)
@click.option(
    "--min-accuracy",
    type=FiniteRange(0, 1),
    default=0.9,
    show_default=True,
    help="Imported: stop below this accuracy on --known.",
)
@read_options
@click.version_option(package_name="sar-edge")
def main(
    checkpoint: Path, output: Path | None, data: Path | None, options: ReadOptions, **given: Any
) -> None:
    """Turn CHECKPOINT into one ONNX file, after comparing the file's answers with PyTorch's.

    CHECKPOINT comes from sar-train. Or it is imported: your own state dict, safetensors or pickled
    torchvision model, with --data, --known, --loss and its pre-processing.
    """
    # PyTorch's exporter is a million objects that stay. Searching them for garbage, now and at
    # exit, would take a quarter of the time.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from sar_export.exporting import ExportOptions, export
    from sar_train.checkpoint import Checkpoint, is_ours
    from sar_train.weights.reading import load_any

    given["named"] = output is not None
    output = output or checkpoint.with_suffix(".onnx")
    origin = {name: given.pop(name) for name in _FOR_IMPORTS}
    content = load_any(checkpoint)
    if is_ours(content):
        source = click.get_current_context().get_parameter_source
        if used := [name for name in origin if source(name) is ParameterSource.COMMANDLINE]:
            raise SarError(f"--{used[0].replace('_', '-')} is only for an imported checkpoint")
        ours = Checkpoint.from_content(content, checkpoint)
        if options not in (ReadOptions(), ours.provenance.read):
            raise SarError(
                "the chips are read as training read them: leave out the reading options"
            )
        model = export(ours, output, ExportOptions(**given), data)
    else:
        from sar_export.importing import export_weights

        described = _describe_import(data, options, **origin)
        model = export_weights(content, checkpoint, *described, output, ExportOptions(**given))
    made = model.description
    say(
        f"wrote {output} ({len(model.content) / 1e6:.2f} MB, {made.precision}, block {made.block}, "
        f"score {made.score}); next: sar-runtime infer {shlex.quote(str(output))} CHIPS"
    )


def _describe_import(
    data: Path | None, read: ReadOptions, **given: Any
) -> tuple[Any, Any, Any, Any]:
    """The backbone's name, chip spec, normalisation and origin. Nothing is guessed."""
    from sar_calib.fit.normalise import IMAGENET_MEAN, IMAGENET_STD
    from sar_export.importing import Origin

    crop, resize, mean, std = (given[name] for name in ("crop", "resize", "mean", "std"))
    if crop and resize:
        raise SarError("give --crop or --resize, not both")
    if given["recipe"]:
        resize, mean, std = (
            resize or RECIPES["paper"].size,
            mean or IMAGENET_MEAN,
            std or IMAGENET_STD,
        )
    needed = {
        "--data TRAIN_DIR": data,
        "--known HELD_OUT_DIR": given["known"],
        "--loss": given["loss"],
        "its pre-processing (--recipe paper, or --crop or --resize with --mean and --std)": (
            crop or resize
        )
        and mean
        and std,
    }
    if missing := [name for name, value in needed.items() if not value]:
        raise SarError(f"sar-train did not write this file, so it needs {', '.join(missing)}")
    assert data is not None
    fit: Any = "crop" if crop else "resize"
    spec = ChipSpec(crop or resize, fit, eight_bit=True)
    classes = [name.strip() for name in given["classes"].split(",")] if given["classes"] else ()
    origin = Origin(data, given["known"], given["loss"], classes, given["min_accuracy"], read)
    return given["arch"], spec, (mean, std), origin
