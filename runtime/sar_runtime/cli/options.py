"""The options that several commands share."""

import functools
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from sar_runtime.backends import BACKENDS
from sar_runtime.backends.base import MAX_THREADS
from sar_runtime.chips import ReadOptions
from sar_runtime.description import DIRECTIONS, Scale

T = TypeVar("T")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class FiniteRange(click.FloatRange):
    """A FloatRange that also refuses NaN, which passes every comparison with its bounds."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("nan is not a number", param, ctx)
        return number


SHARE = FiniteRange(0, 1, min_open=True, max_open=True)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


def _pairs(_context: click.Context, _option: click.Parameter, texts: list[str]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text[1:]]:
        raise click.BadParameter(f"{wrong[0]!r} is not KEY=VALUE")
    return dict(text.split("=", 1) for text in texts)


cache_option = click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Folder of TensorRT engines.  [default: $SAR_EDGE_CACHE, or the user's cache folder]",
)


def setting_options(command: _Function) -> _Function:
    """Pass a command `threads`, `provider_options` and `cache`."""
    threads = click.option(
        "--threads",
        type=click.IntRange(1, MAX_THREADS),
        metavar="N",
        help="CPU threads for the graph.  [default: the usable cores, at most 4]",
    )
    provider_option = click.option(
        "--provider-option",
        "provider_options",
        multiple=True,
        callback=_pairs,
        metavar="KEY=VALUE",
        help="An option for the back end's library, such as device_id=1. Repeat for more.",
    )
    return threads(provider_option(cache_option(command)))


def backend_options(command: _Function) -> _Function:
    """Pass a command `backend`, `threads`, `provider_options` and `cache`.

    They fit `Recognizer(model, **options)` and `open_backend(model, backend, threads, **rest)`.
    """
    backend = click.option(
        "--backend",
        default="auto",
        show_default=True,
        metavar="NAME",
        help=f"auto, {', '.join(BACKENDS)}, or the name of an onnxruntime provider.",
    )
    return backend(setting_options(command))


def read_options(command: Callable[..., T]) -> Callable[..., T]:
    """Give a click command the reading options, passed to it as one `options: ReadOptions`."""

    @click.option(
        "--scale",
        type=click.Choice(get_args(Scale), case_sensitive=False),
        help="What real-valued pixels mean. Default: what the model recorded, else amplitude.",
    )
    @click.option(
        "--db-range",
        type=float,
        metavar="DB",
        help="Decibels from black to white in 8-bit pictures.",
    )
    @click.option(
        "--range-direction",
        metavar="WAY",
        help=f"The way that shadows fall: {', '.join(DIRECTIONS)}, "
        "degrees clockwise from up, or unknown.",
    )
    @click.option(
        "--mirrored/--not-mirrored",
        default=None,
        help="Whether left and right are swapped, once shadows fall up.",
    )
    @click.option(
        "--pixel-spacing",
        metavar="M[,M]",
        help="Metres between pixels, or between rows and columns.",
    )
    @click.option(
        "--zoom",
        type=float,
        metavar="F",
        help="In place of a spacing: targets span F times as many pixels as in training.",
    )
    @click.option(
        "--band",
        type=click.IntRange(min=1),
        metavar="N",
        help="The band to take from images with several, counted from 1.",
    )
    @click.option(
        "--variable", metavar="NAME", help="The array to take from MATLAB, HDF5 or .npz files."
    )
    @click.option("--iq", is_flag=True, help="Read each pair of bands as I and Q.")
    @click.option(
        "--max-side",
        type=click.IntRange(min=1),
        default=ReadOptions.max_side,
        show_default=True,
        metavar="PX",
        help="Refuse a larger image as a scene.",
    )
    @functools.wraps(command)
    def with_options(*args: Any, **kwargs: Any) -> T:
        given = {field.name: kwargs.pop(field.name) for field in fields(ReadOptions)}
        return command(*args, options=ReadOptions(**given), **kwargs)

    return with_options
