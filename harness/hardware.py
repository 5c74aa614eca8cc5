"""What this machine is, and how to get the most from it."""

import ctypes
import os
import platform
import timeit
import warnings
from typing import Any

import psutil
import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def best_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans anew for each shape, and ours vary.
    # In 16 bits and under ZeRO, a recurrent layer's weights cannot be made one block.
    warnings.filterwarnings("ignore", "RNN module weights are not part")
    return torch.device("cuda")


def choose_precision(setting: str, device: torch.device) -> str:
    if setting != "auto":
        return setting
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Emulated bf16 is several times slower than fp32.
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the host goes on to the next batch without waiting."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def ceiling(device: torch.device, precision: str) -> float:
    """Operations a second in a large matrix product."""
    side = 2048 if device.type == "cpu" else 8192
    x = torch.randn(side, side, dtype=DTYPES[precision], device=device)
    return 2 * side**3 / min(timeit.repeat(lambda: (x @ x)[0, 0].item(), number=1))


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel, only to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 28)


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate" in str(error)


def cores() -> int:
    physical = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical
    return min(physical, allowed)


def describe(device: torch.device) -> dict[str, Any]:
    gpu = device.type == "cuda"
    name = torch.cuda.get_device_name(device) if gpu else torch.cpu.get_capabilities()["cpu_name"]
    return {"device": name, "cores": cores(), "torch": str(torch.__version__)}
