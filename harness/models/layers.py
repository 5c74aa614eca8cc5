"""Small pieces that several families use."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def norm(x: Tensor) -> Tensor:
    # Layer norm has a fused CPU kernel, and RMS norm has none.
    return F.layer_norm(x, x.shape[-1:]).to(x.dtype)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """For the end of a residual branch, which then starts as the identity."""
    linear = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(linear.weight)
    return linear


def delay(x: Tensor, steps: int) -> Tensor:
    """(B, T, D) moved later in time, with zeros before it."""
    return F.pad(x, (0, 0, steps, 0)).narrow(1, 0, x.shape[1])


class Dropout(nn.Module):
    """nn.Dropout draws a float for each element, which on a CPU costs more than the layer."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.share):
            return x
        if x.is_cuda:
            return F.dropout(x, self.share)
        # One 64-bit draw decides for eight elements, in steps of 1/256.
        dropped = min(max(round(256 * self.share), 1), 255)
        bits = torch.empty((x.numel() + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.uint8)[: x.numel()].view(x.shape) >= dropped
        return x * kept.view(torch.uint8).to(x.dtype).mul_(256 / (256 - dropped))
