"""Start PyTorch safely, and choose its device."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from classifiers._utils import from_extra

if "tensorflow" in sys.modules:
    # Loading triton now would crash the process. Only torch.compile needs it.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]

with from_extra("vision"):
    import timm
    import torch
    import torchvision

__all__ = [
    "autocast",
    "can_scale_gradients",
    "choose_device",
    "explaining_memory",
    "timm",
    "torch",
    "torchvision",
]


def choose_device(name: str) -> Any:
    """CUDA, MPS or the CPU for "auto"."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        name = next((kind for kind, there in present.items() if there), "cpu")
    if not (present | {"cpu": True}).get(name.partition(":")[0]):
        raise ValueError(f"PyTorch finds no device {name!r}. Pass device='auto'.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"PyTorch finds no device {name!r}. Pass device='auto'.")
    return device


def can_scale_gradients(device: Any) -> bool:
    """Before PyTorch 2.8, `GradScaler` needs float64, which Apple's GPUs lack."""
    return device.type != "mps" or torch.torch_version.TorchVersion(torch.__version__) >= (2, 8)


def autocast(device: Any, enabled: bool) -> Any:
    """Mixed precision: float16 on a GPU and bfloat16 on the CPU."""
    return torch.autocast(device.type) if enabled else nullcontext()


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Add a remedy to PyTorch's error when a GPU is full. On Apple's it is a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" in str(error):
            error.add_note("Lower batch_size, or pass mixed_precision=True or device='cpu'.")
        raise
