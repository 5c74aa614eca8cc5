"""Optimizers, in a form that works on whole parameters and on ZeRO's flat partitions.

Rules that need a whole matrix (Muon, row-wise Adagrad) first turn its gradient into a direction.
The optimizer then takes a plain step along that, and an element-wise one for everything else.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

from harness.config import TrainConfig
from harness.models.shell import HashedEmbedding

MUON_MOMENTUM = 0.9
ADAGRAD_RATE = 0.25
MATRIX_STATE = {"muon": "momentum", "rows": "row_squares"}


def make_optimizer(model: nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    modules = list(model.modules())
    hashed = {m.weight for m in modules if isinstance(m, HashedEmbedding)}
    embeddings = {m.weight for m in modules if isinstance(m, nn.Embedding)}
    muon = config.optimizer == "muon"
    decay = config.weight_decay if config.optimizer in ("muon", "adamw") else 0.0
    groups: dict[tuple[str, float, float], list[nn.Parameter]] = defaultdict(list)
    for name, p in model.named_parameters():
        if not p.requires_grad:
            continue
        if muon and p in hashed:
            groups["rows", ADAGRAD_RATE, 0.0].append(p)
        elif p in embeddings:
            rate = config.embedding_rate or config.learning_rate
            groups["elements", rate, decay * config.learning_rate / rate].append(p)
        elif muon and name.startswith("decoder.") and p.ndim == 2 and min(p.shape) >= 8:
            groups["muon", config.muon_rate, decay].append(p)
        else:
            groups["elements", config.learning_rate, decay * (p.ndim > 1)].append(p)
    settings = [
        {"params": params, "rule": rule, "lr": rate, "peak": rate, "weight_decay": decay}
        for (rule, rate, decay), params in groups.items()
    ]
    optimizer: torch.optim.Optimizer
    if config.optimizer == "rmsprop":
        optimizer = torch.optim.RMSprop(settings, alpha=0.9)
    else:
        optimizer = torch.optim.AdamW(settings, betas=config.betas, fused=True)
    hidden: dict[Tensor, Tensor] = {}
    optimizer.register_step_pre_hook(lambda *_: _follow_directions(optimizer, hidden))
    optimizer.register_step_post_hook(lambda *_: _restore_gradients(hidden))
    return optimizer


def element_state(config: TrainConfig) -> tuple[str, ...]:
    return ("square_avg",) if config.optimizer == "rmsprop" else ("exp_avg", "exp_avg_sq")


@torch.no_grad()
def _follow_directions(optimizer: torch.optim.Optimizer, hidden: dict[Tensor, Tensor]) -> None:
    for group in optimizer.param_groups:
        for p in group["params"] if group["rule"] in MATRIX_STATE else ():
            if p.grad is not None:
                if group["weight_decay"]:
                    p.mul_(1 - group["lr"] * group["weight_decay"])
                rate = group["lr"] * group.get("gain", 1)
                if p.grad.is_sparse:
                    p.index_add_(0, p.grad._indices()[0], p.grad._values() * -rate)
                else:
                    p.add_(p.grad, alpha=-rate)
                # The element-wise rule then skips it, and keeps no state for it.
                hidden[p], p.grad = p.grad, None


def _restore_gradients(hidden: dict[Tensor, Tensor]) -> None:
    """With offload, DeepSpeed writes each step's gradient into the same buffer."""
    while hidden:
        p, gradient = hidden.popitem()
        p.grad = gradient


class MatrixRules:
    """Turns gradients into directions. `state` is keyed as in a checkpoint."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.state: dict[str, Tensor] = {}
        self._dtype = dtype

    def directions(self, gradients: dict[str, Tensor], rules: dict[str, str]) -> dict[str, Tensor]:
        directions = {}
        by_shape: dict[torch.Size, dict[str, Tensor]] = defaultdict(dict)
        for name, gradient in gradients.items():
            key = f"{name}.{MATRIX_STATE[rules[name]]}"
            if key not in self.state:
                shape = gradient.shape if rules[name] == "muon" else (len(gradient), 1)
                self.state[key] = torch.zeros(shape, device=gradient.device)
            if rules[name] == "rows":
                directions[name] = _adagrad_by_row(gradient, self.state[key])
            else:
                momentum = self.state[key].lerp_(gradient, 1 - MUON_MOMENTUM)
                ahead = gradient.lerp(momentum, MUON_MOMENTUM)  # Nesterov
                wide = ahead.T if len(ahead) > ahead.shape[1] else ahead
                by_shape[wide.shape][name] = wide
        for shape, matrices in by_shape.items():
            stack = orthogonalise(torch.stack(list(matrices.values())), self._dtype)
            for name, matrix in zip(matrices, stack, strict=True):
                tall = gradients[name].shape != shape
                directions[name] = matrix.T * (shape[1] / shape[0]) ** 0.5 if tall else matrix
        return directions


def orthogonalise(wide: Tensor, dtype: torch.dtype) -> Tensor:
    """Push the singular values of (…, rows, columns) towards 1, by Newton-Schulz iteration."""
    x = (wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)).to(dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.float()


def _adagrad_by_row(gradient: Tensor, squares: Tensor) -> Tensor:
    """Rows without a gradient do not move, so a sparse gradient gives a dense one's result."""
    if not gradient.is_sparse:
        squares += gradient.square().mean(1, keepdim=True)
        return gradient * (squares + 1e-16).rsqrt()
    rows, values = gradient.indices()[0], gradient.values()
    squares[rows] = totals = squares[rows] + values.square().mean(1, keepdim=True)
    values *= (totals + 1e-16).rsqrt()
    return gradient
