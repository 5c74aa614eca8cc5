"""bf16 weights laid out once for oneDNN, which otherwise does it again at every call."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_FEW_ROWS = 128


class Packed:
    """`F.linear` for inference."""

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight.detach(), None if bias is None else bias.detach()
        self._packed: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        if x.numel() > _FEW_ROWS * x.shape[-1]:  # Enough work to repay the layout.
            return F.linear(x, self._weight, self._bias)
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, _FEW_ROWS // 2)
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self._bias, "none", [], "")


def pack(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Linear:
            module.forward = Packed(module.weight, module.bias)  # type: ignore[assignment]
        elif hasattr(module, "logits"):
            module.logits = Packed(module.weight)  # type: ignore[assignment, arg-type]
