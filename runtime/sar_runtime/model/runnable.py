"""What a back end needs to know of a graph, be it a model's classifier or its finder."""

from collections.abc import Callable, Sequence
from typing import Protocol

from sar_runtime.chips import Floats
from sar_runtime.description import Precision

Run = Callable[[Floats, Sequence[str]], list[Floats]]


class Runnable(Protocol):
    @property
    def content(self) -> bytes:
        """A serialised ONNX model, whose one input is `INPUT`, float32 N×C×H×W."""

    @property
    def hash(self) -> str: ...

    @property
    def shape(self) -> tuple[int, int, int]:
        """C, H and W."""

    @property
    def any_size(self) -> bool:
        """Whether it also takes another H and W."""

    @property
    def batch(self) -> int | None:
        """The fixed batch size, or None if it takes any."""

    @property
    def outputs(self) -> tuple[str, ...]: ...

    @property
    def probed(self) -> tuple[str, ...]:
        """The outputs that the probes cover, which are those of everyday use."""

    @property
    def saturates(self) -> bool: ...

    @property
    def precision(self) -> Precision: ...

    def check(self, run: Run, sizes: Sequence[int] = ()) -> float | None:
        """The largest relative error of `run` on the probes. Raises ProbeError if too large.

        `sizes` are the batch sizes that it has prepared, smallest first. Each is tried.
        """
