"""Where training runs: the device, and under torchrun this process's place among the others."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from sar_runtime.errors import SarError, option


@dataclass(frozen=True)
class Worker:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def bf16(self) -> bool:
        """Whether the processor has bfloat16. Emulated, it is far slower than float32."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        # The first is what PyTorch may use, which ATEN_CPU_CAPABILITY can hold below the hardware.
        usable, present = torch.backends.cpu.get_cpu_capability(), torch.cpu.get_capabilities()
        return usable == "AVX512" and any(map(present.get, ("avx512_bf16", "amx_bf16")))


@contextmanager
def start_worker(device: str) -> Iterator[Worker]:
    """Take `cpu`, `cuda` or `auto`, with repeatable kernels, and join torchrun's group if any."""
    if device == "cuda" and not torch.cuda.is_available():
        raise SarError(
            f"PyTorch finds no CUDA device: check the driver, or use {option('device', 'cpu')}"
        )
    place = torch.device("cpu")
    if device != "cpu" and torch.cuda.is_available():
        place = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(place)
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        if not distributed.is_torchelastic_launched():
            yield Worker(place)
            return
        distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
        try:
            yield Worker(place, distributed.get_rank(), distributed.get_world_size())
        finally:
            distributed.destroy_process_group()
