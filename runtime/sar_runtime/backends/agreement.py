"""Find out which back ends run a model here, and whether they decide as the CPU does."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal

from sar_runtime.backends import BACKENDS, Backend, open_backend
from sar_runtime.chips import Loaded
from sar_runtime.description import Precision
from sar_runtime.errors import BackendError, SarError
from sar_runtime.model.file import ModelFile
from sar_runtime.model.precision import BUDGETS
from sar_runtime.model.probes import ProbeError
from sar_runtime.recognizer import Recognizer
from sar_runtime.result import Result
from sar_runtime.versions import ONNXRUNTIMES, runtime_versions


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

    def count(self, expected: Sequence[Result], got: Sequence[Result]) -> None:
        """Add the changes in one batch."""
        pairs = list(zip(expected, got, strict=True))
        decisions = sum(a.decision != b.decision for a, b in pairs)
        classes = sum(a.decision == "known" and a.best_class != b.best_class for a, b in pairs)
        self.changed_decisions = (self.changed_decisions or 0) + decisions
        self.changed_classes = (self.changed_classes or 0) + classes


@dataclass
class Agreement:
    model: str
    precision: Precision
    versions: dict[str, str]
    backends: list[Finding] = field(default_factory=list)
    chips: int = 0
    invalid: int = 0
    failures: list[str] = field(default_factory=list)
    """Empty if the check passes."""


def compare_backends(
    model: ModelFile,
    names: Sequence[str] = (),
    chips: Iterable[Loaded] | None = None,
    budget: float | None = None,
    **settings: Any,
) -> Agreement:
    """Open the named back ends, or else all. Only one that was named must be available."""
    precision = model.description.precision
    report = Agreement(model.hash, precision, runtime_versions())
    settings["spin"] = False  # They are all open at once, and would take each other's cores.
    with ExitStack() as stack:
        running = []
        for name in dict.fromkeys(names or BACKENDS):
            try:
                recognizer = stack.enter_context(Recognizer(model, name, **settings))
                probe_error = _probe_error(model, recognizer.backend, settings)
            except BackendError as error:
                cause = str(error).removeprefix(f"cannot use {name}: ")
                wrong = isinstance(error, ProbeError)
                report.backends.append(Finding(name, "wrong" if wrong else "unavailable", cause))
                if wrong or names:
                    report.failures.append(str(error))
            else:
                backend = recognizer.backend
                finding = Finding(backend.name, "ok", backend.device, probe_error)
                report.backends.append(finding)
                running.append((finding, recognizer))
        if not running and not report.failures:
            report.failures.append("no back end runs here")
        if running and chips is not None:
            try:
                reference = stack.enter_context(Recognizer(model, "cpu", spin=False))
            except BackendError as error:
                report.failures.append(f"no decisions were compared: {error}")
            else:
                _count_changes(report, running, reference, chips)
                usual = BUDGETS[precision].between_backends
                _apply_budget(report, usual if budget is None else budget)
    if clash := onnxruntime_clash(report.versions):
        report.failures.append(clash)
    return report


def onnxruntime_clash(versions: Mapping[str, str]) -> str | None:
    builds = [name for name in ONNXRUNTIMES if name in versions]
    if len(builds) < 2:
        return None
    return f"{' and '.join(builds)} overwrite each other's files: uninstall all, then install one"


def _probe_error(model: ModelFile, opened: Backend, settings: Mapping[str, Any]) -> float | None:
    """The larger of the classifier's and, on the same back end, the finder's."""
    if model.description.finder is None:
        return opened.probe_error
    with open_backend(model.finder(), opened.name, **settings) as finder:
        return max(opened.probe_error or 0, finder.probe_error or 0)


def _count_changes(
    report: Agreement,
    running: Sequence[tuple[Finding, Recognizer]],
    reference: Recognizer,
    chips: Iterable[Loaded],
) -> None:
    for batch in reference.batches(chips):
        valid = sum(not isinstance(chip, Exception) for _, chip in batch)
        report.chips += valid
        report.invalid += len(batch) - valid
        expected = reference.judge(batch)
        for finding, recognizer in running:
            finding.count(expected, recognizer.judge(batch))
    if not report.chips:
        raise SarError(f"there is no valid chip to compare on ({report.invalid} invalid)")


def _apply_budget(report: Agreement, budget: float) -> None:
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
