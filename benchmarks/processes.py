"""Time whole programs, from start to exit."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sar_runtime.errors import SarError

# A child's peak memory starts at its parent's, so a bare interpreter does the starting.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float


def installed(command: str) -> Path:
    """One of sar-edge's commands, in this environment."""
    return Path(sys.executable).with_name(command)


def run_whole(
    command: Sequence[object], lines: int | None = None, stdin: Path | None = None
) -> Cost:
    """What a command costs. It must succeed and, if `lines` is given, print that many."""
    words = list(map(str, command))
    with (stdin or Path(os.devnull)).open("rb") as source:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *words],
            cwd=Path(__file__).parents[1],
            stdin=source,
            capture_output=True,
            text=True,
        )
    if done.returncode or lines not in (None, done.stdout.count("\n")):
        raise SarError(f"{' '.join(words)} failed or left out answers: {done.stderr[-400:]}")
    seconds, kibibytes = done.stderr.split()[-2:]
    return Cost(float(seconds), int(kibibytes) * 1024 / 1e6)
