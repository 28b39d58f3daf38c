"""A matrix product that takes the faster of torch's two CPU libraries."""

import torch
from torch import Tensor

# oneDNN multiplies float32 about twice as fast as MKL on AMD processors; torch.mm never uses it.
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
# Below this many multiplications, oneDNN's setup costs more than it saves.
_WORTHWHILE = 2**21


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """Return ``left @ right`` for two matrices, without a gradient."""
    large = left.numel() * right.shape[1] >= _WORTHWHILE
    if _ONEDNN and large and left.dtype == torch.float32 and left.is_cpu:
        return torch.ops.mkldnn._linear_pointwise(left, right.T, None, "none", [], "")
    return left @ right


def batched_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Multiply a batch of matrices, or one matrix, by a batch of matrices."""
    left = left.expand(len(right), -1, -1)
    if left[0].numel() * right.shape[2] < _WORTHWHILE or not left.is_cpu:
        return torch.bmm(left, right)
    products = [matmul(*pair) for pair in zip(left, right, strict=True)]
    return products[0][None] if len(products) == 1 else torch.stack(products)
