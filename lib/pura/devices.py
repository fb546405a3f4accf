"""Choosing where a network runs, and recording it."""

from typing import Any

import numpy as np
import torch

from pura.errors import PuraError
from pura.version import __version__


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or else a GPU if there is one. Raises `PuraError` if it does not exist."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise PuraError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cuda" and (device.index or 0) >= usable_gpus():
        raise PuraError(f"no device {device} here; use cpu")
    if device.type not in ("cpu", "cuda"):
        try:
            torch.empty(1, device=device)
        except (RuntimeError, AssertionError, ImportError):  # each backend reports its absence in its own way
            raise PuraError(f"no device {device} here; use cpu") from None
    return device


def select_device(device: str) -> str:
    """Makes a GPU the process's default, since users' trackers call `.cuda()` without a number."""
    if device != "cpu":
        torch.cuda.set_device(choose_device(device).index or 0)
    return device


def keep_freed_memory() -> None:
    """Makes glibc keep up to 60 MB of freed memory, as it does once it has freed a block of half that size.

    Otherwise a batch's tensors go back to the system after every step, and fetching them again takes a quarter of
    the time.
    """
    np.empty(30 * 2**20, np.uint8)


def usable_gpus() -> int:
    """torch also counts those that its driver cannot run."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def uses_tf32() -> bool:
    """Whether a GPU would now round float32 products to TF32."""
    if switches := _precision_switches():
        return any(switch.fp32_precision == "tf32" for switch in switches)
    return torch.backends.cudnn.allow_tf32 or torch.backends.cuda.matmul.allow_tf32


def _precision_switches() -> list[Any]:
    """The TF32 switches that torch has since 2.9. Once one is set, reading the older `allow_tf32` raises."""
    cudnn: Any = torch.backends.cudnn
    return [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn] if hasattr(cudnn, "conv") else []


def provenance(device: str | torch.device, precision: str) -> dict[str, Any]:
    """The versions, device and precision that a result is made with."""
    kind = torch.device(device).type
    on_gpu = kind == "cuda"
    name = f"cpu ({torch.backends.cpu.get_cpu_capability()})" if kind == "cpu" else kind
    return {
        "pura": __version__,
        "torch": str(torch.__version__),
        "device": torch.cuda.get_device_name(device) if on_gpu else name,
        "precision": precision,
        "tf32": on_gpu and uses_tf32(),
    }
