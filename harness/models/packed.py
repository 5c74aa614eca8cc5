"""Weights laid out once for CPU decoding, which waits on memory more than on arithmetic."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.hardware import choose_precision
from harness.models.base import Model

_INT8_ROWS = 4
_FEW_ROWS = 128
_INT8_COLUMNS = 16  # The int8 kernel reads this many at a time.


def for_inference(model: Model, precision: str) -> Model:
    """The model, or a copy that is faster on its device, in `fp32`, `bf16` or `int8`."""
    has_bf16 = choose_precision("auto", model.device) == "bf16"
    in_bf16 = precision == "bf16" or (precision == "int8" and has_bf16)
    x86 = model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    packs = x86 and (has_bf16 if in_bf16 else model.is_large or precision == "int8")
    if in_bf16 or packs:
        model = model.lowered(torch.bfloat16 if in_bf16 else torch.float32)
    if packs:
        _pack(model, int8=precision == "int8")
    return model


class Packed:
    """`F.linear` for inference. `int8` rounds `weight` in place, so that all batches agree."""

    def __init__(self, weight: Tensor, bias: Tensor | None, *, int8: bool) -> None:
        self._weight, self._bias = weight.detach(), None if bias is None else bias.detach()
        self._int8_rows, self._padding = _INT8_ROWS * int8, -weight.shape[1] % _INT8_COLUMNS
        if int8:
            self._scales = (self._weight.abs().amax(1).clamp(min=1e-20) / 127).bfloat16()
            scales = self._scales.float()[:, None]
            whole = (self._weight / scales).round_().clamp_(-127, 127)
            self._whole = F.pad(whole.to(torch.int8), (0, self._padding))
            self._weight.copy_(whole.mul_(scales))

    def __call__(self, x: Tensor) -> Tensor:
        rows = x.numel() // x.shape[-1]
        if rows > _FEW_ROWS:  # Enough work to repay oneDNN's laying the weight out again.
            return _linear(x, self._weight, self._bias)
        if rows > self._int8_rows:
            return _linear(x, self._blocked, self._bias)
        flat = x.reshape(rows, -1).bfloat16()
        flat = F.pad(flat, (0, self._padding)) if self._padding else flat.contiguous()
        y = torch._weight_int8pack_mm(flat, self._whole, self._scales)
        y = y.view(*x.shape[:-1], -1).type_as(x)
        return y if self._bias is None else y.add_(self._bias)

    @functools.cached_property
    def _blocked(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight, _FEW_ROWS // 2)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # In fp32, F.linear goes to MKL, which is up to three times slower on AMD's processors.
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _pack(model: nn.Module, *, int8: bool) -> None:
    """With `int8`, a step on very few rows reads one byte for each weight."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.forward = Packed(module.weight, module.bias, int8=int8)  # type: ignore[assignment]
        elif hasattr(module, "logits"):
            module.logits = Packed(module.weight, None, int8=int8)  # type: ignore[assignment, arg-type]
