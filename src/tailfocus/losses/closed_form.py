"""Losses whose gradient is written out. They keep one tensor for the backward pass, where autograd keeps ten."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

# On a CPU a block's temporaries stay in the cache. On a GPU blocks only bound the memory.
CPU_BLOCK, GPU_BLOCK = 2**17, 2**23

Formula = Callable[..., tuple[Tensor, Tensor]]


def closed_form(formula: Formula, logits: Tensor, *targets: Tensor, in_blocks: bool = True) -> Tensor:
    """Losses [N] from `formula(logits, *targets) -> (losses [N], their gradient [N, C])`. Differentiable once.

    Blocks of rows pay where the formula has several temporaries of the logits' size.
    """
    if any(target.requires_grad for target in targets):
        raise ValueError("this loss gives no gradient to its targets; detach them")
    if in_blocks and not torch.compiler.is_compiling():
        formula = partial(_in_blocks, formula)
    return _ClosedForm.apply(formula, logits, *targets)


def _in_blocks(formula: Formula, logits: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
    rows = max(1, (CPU_BLOCK if logits.is_cpu else GPU_BLOCK) // logits.shape[1])
    if len(logits) <= rows:
        return formula(logits, *targets)
    losses, slopes = logits.new_empty(len(logits)), torch.empty_like(logits)
    for start in range(0, len(logits), rows):
        part = slice(start, start + rows)
        losses[part], slopes[part] = formula(logits[part], *(target[part] for target in targets))
    return losses, slopes


class _ClosedForm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, formula: Formula, logits: Tensor, *targets: Tensor) -> Tensor:
        losses, slopes = formula(logits, *targets)
        ctx.save_for_backward(slopes)
        return losses

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("this loss has no second derivative")
        (slopes,) = ctx.saved_tensors
        return None, slopes * upstream[:, None], *[None] * (len(ctx.needs_input_grad) - 2)
