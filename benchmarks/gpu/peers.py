"""Other ways to run the same two networks on a GPU."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sar_runtime.backends import Backend
from sar_runtime.chips import Floats
from sar_runtime.description import INPUT, SUMMARY
from sar_runtime.errors import BackendError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.runnable import Runnable

from ..speed.contestants import BATCH


class PlainSession(Backend):
    """Every option at its default, TF32 among them."""

    concurrent = True

    def __init__(self, model: Runnable, device: str) -> None:
        import onnxruntime

        super().__init__(model)
        provider = f"{device.upper()}ExecutionProvider"
        if device == "cuda":
            onnxruntime.preload_dlls()
        self.session = onnxruntime.InferenceSession(model.content, providers=[provider])
        if provider not in self.session.get_providers():
            raise BackendError(f"onnxruntime could not load {provider}")

    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        answers: list[Floats] = self.session.run(outputs, {INPUT: chips})
        return answers

    def _release(self) -> None:
        del self.session


class TorchGraphs(Backend):
    """One CUDA graph for each batch size, fed from pinned memory. On the CPU, eager."""

    def __init__(self, model: Runnable, forward: Callable[[Any], Any], device: str) -> None:
        """`forward` returns the outputs that `run` will be asked for, in that order."""
        super().__init__(model, (1, 8, BATCH))
        self._slots = {size: _capture(forward, (size, *model.shape), device) for size in self.sizes}

    def _run(self, chips: Floats, outputs: Sequence[str]) -> list[Floats]:
        staged, replay = self._slots[len(chips)]
        np.copyto(staged, chips)
        return [answer.cpu().numpy() for answer in replay()]

    def _release(self) -> None:
        self._slots.clear()


def plain_sessions(folder: Path, device: str) -> tuple[Backend, Backend]:
    model = ModelFile.open(folder / "model.onnx")
    return PlainSession(model, device), PlainSession(model.finder(), device)


def torch_graphs(folder: Path, device: str) -> tuple[Backend, Backend]:
    import torch

    from sar_export.graph.module import Graph
    from sar_train import Checkpoint

    torch.backends.cudnn.benchmark = True
    model, checkpoint = ModelFile.open(folder / "model.onnx"), Checkpoint.load(folder / "model.pt")
    assert checkpoint.finder
    graph = Graph(checkpoint, {}, blocks=False).to(device).requires_grad_(False)
    finder = checkpoint.finder.network.eval().to(device).requires_grad_(False)
    return (
        TorchGraphs(model, lambda chips: [graph(chips)[SUMMARY]], device),
        TorchGraphs(model.finder(), finder, device),
    )


def _capture(
    forward: Callable[[Any], Any], shape: tuple[int, ...], device: str
) -> tuple[Floats, Callable[[], Any]]:
    """An array to fill, and the call that answers for it."""
    import torch

    staged = torch.ones(shape, pin_memory=device == "cuda")
    if device == "cpu":
        return staged.numpy(), lambda: forward(staged)
    chips, graph, stream = staged.to(device), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):  # cuDNN chooses its kernels now, which a capture forbids.
        for _ in range(3):
            forward(chips)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        answers = forward(chips)

    # The graph holds only the weights' addresses, so the default argument keeps them alive.
    def replay(_: object = forward) -> Any:
        chips.copy_(staged, non_blocking=True)
        graph.replay()
        return answers

    return staged.numpy(), replay
