"""The facts about this computer that a timing depends on."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path


def hardware() -> dict[str, str | int | None]:
    """None stands for what this system does not tell."""
    return {
        "board": _search("/proc/device-tree/model", r"([^\0]+)"),
        "processor": _search("/proc/cpuinfo", r"model name\s*: (.*)")
        or platform.processor()
        or platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.platform(),
        "governor": _search("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", r"(\w+)"),
        "power_mode": _power_mode(),
    }


def peak_memory_mb() -> float | None:
    """This process's peak resident memory, on Linux. ru_maxrss would include its parent's."""
    kilobytes = _search("/proc/self/status", r"VmHWM:\s*(\d+)")
    return None if kilobytes is None else int(kilobytes) * 1024 / 1e6


def _power_mode() -> str | None:
    """A Jetson's power mode, which sets its clocks and how many cores run."""
    with suppress(OSError, subprocess.SubprocessError):
        query = subprocess.run(["nvpmodel", "-q"], capture_output=True, text=True, timeout=5)
        if mode := re.search(r"Power Mode: *(.+)", query.stdout):
            return mode[1].strip()
    return None


def _search(file: str, pattern: str) -> str | None:
    with suppress(OSError):
        if match := re.search(pattern, Path(file).read_text(errors="replace")):
            return match[1].strip()
    return None
