"""What this machine can do."""

from functools import cache

import torch


def device_type(accelerator: str = "auto") -> str:
    gpu = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    if accelerator not in ("auto", "cpu", "gpu", "cuda", "mps"):
        raise ValueError(f"accelerator must be auto, cpu or gpu, not {accelerator!r}")
    if accelerator in ("auto", "cpu"):
        return gpu if gpu and accelerator == "auto" else "cpu"
    if not gpu or accelerator not in ("gpu", gpu):
        raise ValueError(f"accelerator={accelerator}, but torch finds no such GPU; use trainer.accelerator=cpu")
    return gpu


@cache
def has_bfloat16(device: str) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
