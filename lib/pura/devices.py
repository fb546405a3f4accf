"""Choosing where a network runs, and recording it."""

import importlib.metadata
from typing import Any

import torch

from pura.errors import PuraError


def choose_device(name: str | torch.device | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise PuraError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= usable_gpus():
        raise PuraError(f"no device {device} here; use cpu")
    if device.type == "cuda":
        use_full_precision()
    return device


def select_device(device: str) -> str:
    """For the whole process, since users' trackers call `.cuda()` without a number."""
    if device != "cpu":
        torch.cuda.set_device(choose_device(device))
    return device


def usable_gpus() -> int:
    """torch also counts those that its driver cannot run."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def use_full_precision() -> None:
    """Recent GPUs otherwise round a float32 convolution's inputs to TF32, so results would depend on the card."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False


def provenance(device: str | torch.device, precision: str) -> dict[str, Any]:
    on_gpu = torch.device(device).type == "cuda"
    return {
        "pura": importlib.metadata.version("pura-rgbt"),
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if on_gpu else f"cpu ({torch.backends.cpu.get_cpu_capability()})",
        "precision": precision,
        "tf32": on_gpu and (torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32),
    }
