"""Find out which back ends run a model here, and whether they decide as the CPU does."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib import metadata
from itertools import islice
from typing import Any, Literal

import numpy as np

from sar_runtime.backends import BACKENDS, Backend, open_backend
from sar_runtime.chips import Floats, Loaded
from sar_runtime.description import SUMMARY, SUMMARY_COLUMNS, Precision
from sar_runtime.errors import BackendError, SarError
from sar_runtime.model_file import ModelFile
from sar_runtime.probes import ProbeError

BUDGET: dict[Precision, float] = {"fp32": 0.001, "fp16": 0.002, "int8": 0.005}
"""The share of chips on which a back end may differ from `cpu`, in decision or in class."""
_ONNXRUNTIMES = [f"onnxruntime{kind}" for kind in ("", "-gpu", "-openvino", "-directml", "-qnn")]
_PACKAGES = ["sar-edge", "numpy", *_ONNXRUNTIMES, "onnxruntime-ep-webgpu", "openvino"]
_PACKAGES += ["tensorrt", "cuda-bindings"]
_BATCH = 64


@dataclass
class Finding:
    """What one back end did."""

    backend: str
    status: Literal["ok", "unavailable", "wrong"]
    detail: str
    """The device, or else what is missing or wrong."""
    probe_error: float | None = None
    changed_decisions: int | None = None
    changed_classes: int | None = None
    """Among the chips that `cpu` accepts. A rejected chip's classes often nearly tie."""


@dataclass
class Survey:
    model: str
    precision: Precision
    versions: dict[str, str]
    backends: list[Finding] = field(default_factory=list)
    chips: int = 0
    invalid: int = 0
    failures: list[str] = field(default_factory=list)
    """Empty if the check passes."""


def survey(
    model: ModelFile,
    names: Sequence[str] = (),
    chips: Iterable[Loaded] | None = None,
    budget: float | None = None,
    **settings: Any,
) -> Survey:
    """Open the named back ends, or else all. Only one that was named must be available."""
    precision = model.description.precision
    report = Survey(model.hash, precision, _versions())
    settings["spin"] = False  # They are all open at once, and would take each other's cores.
    with ExitStack() as stack:
        running = []
        for name in dict.fromkeys(names or BACKENDS):
            try:
                backend = stack.enter_context(open_backend(model, name, **settings))
            except BackendError as error:
                cause = str(error).removeprefix(f"cannot use {name}: ")
                wrong = isinstance(error, ProbeError)
                report.backends.append(Finding(name, "wrong" if wrong else "unavailable", cause))
                if wrong or names:
                    report.failures.append(str(error))
            else:
                finding = Finding(backend.name, "ok", backend.device, backend.probe_error)
                report.backends.append(finding)
                running.append((finding, backend))
        if not running and not report.failures:
            report.failures.append("no back end runs here")
        if running and chips is not None:
            reference = stack.enter_context(open_backend(model, "cpu", spin=False))
            _count_changes(report, running, reference, chips, model.description.threshold.value)
            _apply_budget(report, BUDGET[precision] if budget is None else budget)
    if clash := onnxruntime_clash(report.versions):
        report.failures.append(clash)
    return report


def onnxruntime_clash(versions: Mapping[str, str]) -> str | None:
    builds = [name for name in _ONNXRUNTIMES if name in versions]
    if len(builds) < 2:
        return None
    return f"{' and '.join(builds)} overwrite each other's files: uninstall all, then install one"


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _count_changes(
    report: Survey,
    running: Sequence[tuple[Finding, Backend]],
    reference: Backend,
    chips: Iterable[Loaded],
    threshold: float,
) -> None:
    def decide(backend: Backend, batch: Floats) -> Floats:
        """Whether each chip is known, and its class. Both are -1 with no finite answer."""
        summary = backend.run(batch, [SUMMARY])[0]
        score, best = (summary[:, SUMMARY_COLUMNS.index(name)] for name in ("score", "best_class"))
        known = score.astype(np.float64) >= threshold
        return np.where(np.isfinite(summary).all(1), np.stack([known, best]), -1)

    changes = np.zeros((len(running), 2), int)
    chips = iter(chips)
    while loaded := [chip for _, chip in islice(chips, _BATCH)]:
        valid = [chip for chip in loaded if isinstance(chip, np.ndarray)]
        report.chips += len(valid)
        report.invalid += len(loaded) - len(valid)
        if valid:
            batch = np.stack(valid)[:, None]
            expected = decide(reference, batch)
            differ = np.array([decide(backend, batch) != expected for _, backend in running])
            differ[:, 1] &= expected[0] == 1
            changes += differ.sum(2)
    if not report.chips:
        raise SarError(f"there is no valid chip to compare on ({report.invalid} invalid)")
    for (finding, _), counts in zip(running, changes.tolist(), strict=True):
        finding.changed_decisions, finding.changed_classes = counts


def _apply_budget(report: Survey, budget: float) -> None:
    for finding in report.backends:
        changed = max(finding.changed_decisions or 0, finding.changed_classes or 0)
        # The allowance is rounded up: even a few chips may hold one that lies on the threshold.
        if (changed - 1) / report.chips >= budget:
            finding.status = "wrong"
            report.failures.append(
                f"{finding.backend} differs from cpu on {changed} of {report.chips} chips, "
                f"and {budget:.1%} is allowed"
            )
    if report.invalid:
        report.failures.append(
            f"invalid chips, left out: {report.invalid} (infer gives the causes)"
        )
