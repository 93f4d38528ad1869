"""Run a model over unlabelled files, and keep what a review needs of the unknown chips."""

import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sar_calib.reviewing.likeness import Likeness
from sar_calib.reviewing.reasons import Reasons
from sar_calib.sets.scoring import Invalid, valid_chips
from sar_runtime.chips import Floats, Skipped, find_files
from sar_runtime.chips.hashes import chip_hash
from sar_runtime.errors import SarError
from sar_runtime.recognizer import NO_ANSWER, Recognizer, rows_of


@dataclass(slots=True)
class Unknown:
    """A chip that the model rejected."""

    path: str
    """Its file, with an index if that is a stack."""
    file: str
    digest: str
    best_class: str
    score: float
    reasons: tuple[str, ...]
    """Why it was rejected, the strongest first."""
    copy: str | None = None
    """Where the review put it."""


@dataclass
class Judged:
    unknown: list[Unknown] = field(default_factory=list)
    likeness: list[Floats] = field(default_factory=list)
    """One for each of `unknown`."""
    known: int = 0
    duplicates: int = 0
    settled: int = 0
    invalid: list[Invalid] = field(default_factory=list)


def input_files(inputs: Sequence[str | os.PathLike[str]], skipped: Skipped | None) -> list[str]:
    files: list[str] = []
    for source in (os.fspath(each) for each in inputs):
        if not os.path.lexists(source):
            raise SarError(f"{source} does not exist")
        files += find_files(source, skipped)
    if not files:
        raise SarError("the inputs hold no chips")
    return files


def judge(recognizer: Recognizer, files: Sequence[str], settled: Container[str] = ()) -> Judged:
    """Unknown chips whose hash is among the `settled` are only counted, as copies are."""
    description, judged = recognizer.description, Judged()
    reasons, likeness = Reasons(description), Likeness(recognizer)

    def rejected() -> Iterator[tuple[Unknown, Floats]]:
        seen = set()
        for batch in recognizer.batches(valid_chips(recognizer, "judging", files, judged.invalid)):
            names = list(dict.fromkeys([*recognizer.deciding, *reasons.outputs]))
            got = dict(
                zip(names, recognizer.fetch([chip for *_, chip in batch], names), strict=True)
            )
            rows = rows_of([got[output] for output in recognizer.deciding])
            factors = [got[output] for output in reasons.outputs]
            for (name, file, pixels), row, *rest in zip(batch, rows, *factors, strict=True):
                result = recognizer.decide(row)
                if result.score is None:
                    judged.invalid.append(Invalid(name, NO_ANSWER))
                elif result.decision == "known":
                    judged.known += 1
                elif (digest := chip_hash(pixels)) in settled:
                    judged.settled += 1
                elif digest in seen:
                    judged.duplicates += 1
                else:
                    seen.add(digest)
                    best, why = str(result.best_class), reasons.of(result, *rest)
                    yield Unknown(name, file, digest, best, result.score, why), pixels

    def describe(batch: list[tuple[Unknown, Floats]]) -> tuple[Sequence[Unknown], Floats]:
        chips, pixels = zip(*batch, strict=True)
        return chips, np.nan_to_num(likeness.of(pixels))

    for chips, vectors in recognizer.pipeline(describe, rejected()):
        judged.unknown += chips
        judged.likeness += list(vectors)
    if not (judged.known or judged.settled or judged.unknown):
        first = judged.invalid[0]
        raise SarError(f"the inputs hold no valid chip ({first.path}: {first.error})")
    return judged
