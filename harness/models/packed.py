"""bf16 weights laid out once for CPU decoding, which waits on memory more than on arithmetic."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_INT8_ROWS = 4
_FEW_ROWS = 128
_INT8_COLUMNS = 16  # The int8 kernel reads this many at a time.


class Packed:
    """`F.linear` for inference."""

    def __init__(self, weight: Tensor, bias: Tensor | None, *, int8: bool) -> None:
        self._weight, self._bias = weight.detach(), None if bias is None else bias.detach()
        self._int8_rows, self._padding = _INT8_ROWS * int8, -weight.shape[1] % _INT8_COLUMNS

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.numel() // x.shape[-1]
        if rows > _FEW_ROWS:  # Enough work to repay oneDNN's laying the weight out again.
            return F.linear(x, self._weight, self._bias)
        if rows > self._int8_rows:
            return torch.ops.mkldnn._linear_pointwise(x, self._blocked, self._bias, "none", [], "")
        flat = x.reshape(rows, -1)
        flat = F.pad(flat, (0, self._padding)) if self._padding else flat.contiguous()
        y = torch._weight_int8pack_mm(flat, *self._rounded).view(*x.shape[:-1], -1)
        return y if self._bias is None else y.add_(self._bias)

    @functools.cached_property
    def _blocked(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight, _FEW_ROWS // 2)

    @functools.cached_property
    def _rounded(self) -> tuple[Tensor, Tensor]:
        scales = self._weight.abs().amax(1).clamp(min=1e-20) / 127
        whole = (self._weight / scales.float()[:, None]).round_().clamp_(-127, 127)
        return F.pad(whole.to(torch.int8), (0, self._padding)), scales


def pack(model: nn.Module, *, int8: bool) -> None:
    """With `int8`, a step on very few rows reads weights rounded to half the size."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.forward = Packed(module.weight, module.bias, int8=int8)  # type: ignore[assignment]
        elif hasattr(module, "logits"):
            module.logits = Packed(module.weight, None, int8=int8)  # type: ignore[assignment, arg-type]
