"""What is timed. Each function runs in a process of its own, and imports only what it needs."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sar_runtime import Recognizer
from sar_runtime.chips import fit_chip

from . import plain
from .plain import Pixels
from .turns import Contestant, Job

BATCH = 64
MATRIX_SIDE = 1024


def ours(model: Path, backend: str, chips: Sequence[Pixels], threads: int) -> Contestant:
    recognizer = Recognizer(model, backend, threads)
    spec, classes = recognizer.description.chip, recognizer.description.classes
    fitted = [fit_chip(chip, spec, recognizer.options)[None, None] for chip in chips]
    jobs: dict[str, Job] = {
        "one": (recognizer.predict, chips),
        "graph": (partial(recognizer.backend.run, outputs=recognizer.deciding), fitted),
        "batch": (recognizer.predict_batch, _batches(chips)),
    }
    answers = recognizer.predict_batch(chips)
    return Contestant(jobs, [classes.index(str(answer.best_class)) for answer in answers])


def pytorch(checkpoint: Path, chips: Sequence[Pixels], threads: int) -> Contestant:
    """Peer A in both of PyTorch's memory formats, and one training step of the paper's recipe."""
    import torch
    from pytorch_ood.detector import MaxSoftmax

    from sar_train.checkpoint import Checkpoint
    from sar_train.learning.losses import umse
    from sar_train.recipes import RECIPES

    torch.set_num_threads(threads)
    network = Checkpoint.load(checkpoint).network.backbone
    transform, detector = plain.paper_transform(), MaxSoftmax(None)

    def one(layout: torch.memory_format) -> Callable[[Pixels], tuple[int, float]]:
        model = copy.deepcopy(network).to(memory_format=layout)

        @torch.inference_mode()
        def call(chip: Pixels) -> tuple[int, float]:
            logits = model(transform(Image.fromarray(chip))[None].contiguous(memory_format=layout))
            return int(logits.argmax()), float(detector.predict_logits(logits))

        return call

    recipe, learner = RECIPES["paper"], copy.deepcopy(network).train()
    adam = torch.optim.Adam(learner.parameters(), recipe.rate, weight_decay=recipe.weight_decay)

    def step(batch: torch.Tensor) -> None:
        adam.zero_grad()
        umse(learner(batch), torch.arange(len(batch)) % 2).backward()
        adam.step()

    batches = [
        torch.stack([transform(Image.fromarray(chip)) for chip in some])
        for some in _batches(chips, recipe.batch)
    ]
    usual, last = one(torch.contiguous_format), one(torch.channels_last)
    jobs: dict[str, Job] = {"one": (usual, chips), "last": (last, chips), "step": (step, batches)}
    return Contestant(jobs, [last(chip)[0] for chip in chips])


def plain_export(
    model: Path, prepare: Callable[[Pixels], Pixels], chips: Sequence[Pixels], threads: int
) -> Contestant:
    """Peer B, or the default network run in the same way."""
    session = plain.open_session(str(model), threads)

    def one(chip: Pixels) -> tuple[int, float]:
        return plain.decide(session, prepare(chip)[None])[0]

    def many(some: Sequence[Pixels]) -> object:
        return plain.decide(session, np.stack([prepare(chip) for chip in some]))

    jobs: dict[str, Job] = {"one": (one, chips), "batch": (many, _batches(chips))}
    return Contestant(jobs, [one(chip)[0] for chip in chips])


def openvino_int8(model: Path, chips: Sequence[Pixels], threads: int) -> Contestant:
    """Peer C: the network alone, on prepared input that it does not copy."""
    import openvino

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    one = partial(request.infer, share_inputs=True, share_outputs=True)
    inputs = [plain.resized(chip)[None] for chip in chips]
    return Contestant({"one": (one, inputs)}, [int(one(x)[0].argmax()) for x in inputs])


def matrix_product(threads: int) -> Contestant:
    """A large FP32 product with packed weights: as near the processor's peak as a library gets."""
    from onnx import numpy_helper, parser

    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> product (float[n, n] x) => (float[n, n] y) '
        "{y = MatMul(x, w)}"
    )
    matrix = np.random.default_rng(0).random((MATRIX_SIDE, MATRIX_SIDE), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(matrix, "w"))
    session = plain.open_session(model.SerializeToString(), threads)
    return Contestant({"product": (partial(session.run, None), [{"x": matrix}])})


def _batches(chips: Sequence[Any], size: int = BATCH) -> list[list[Any]]:
    turns = cycle(chips)
    return [list(islice(turns, size)) for _ in range(0, len(chips), size)]
