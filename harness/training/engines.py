"""What takes an optimizer step: data parallel here, and ZeRO in zero.py."""

import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.utils._triton import has_triton

from harness.config import TrainConfig
from harness.hardware import DTYPES
from harness.models.base import Batch, Model, Objective
from harness.models.shell import HashedEmbedding
from harness.training.optimizers import MATRIX_STATE, MatrixRules, element_state, make_optimizer
from harness.training.ranks import Ranks
from harness.training.schedule import Rates

FIRST_LOSS_SCALE = 2.0**14
_COMPILED_WEIGHTS = 30_000_000
"""A smaller model waits for its kernels to be launched, and not for them to run."""
Tensors = dict[str, Tensor]


class Update(NamedTuple):
    nats: Tensor
    """Summed over this rank's tokens."""
    gradient_norm: Tensor
    """Not finite if the step overflowed."""


class Engine:
    """All ranks call each method together. State is whole, and keyed by parameter name."""

    one_pass = False
    """Whether the model is complete after one epoch, and has no training loss."""

    def __init__(self, model: Model, config: TrainConfig, precision: str, ranks: Ranks) -> None:
        self.model, self.config, self.precision, self.ranks = model, config, precision, ranks
        self.flops_a_token = 6 * model.multiplied  # Counted before ZeRO divides the weights.

    def update(
        self, batches: Sequence[Batch], weight: float, rates: Rates, objective: Objective
    ) -> Update:
        """One step on the sum of the batches' objectives times `weight`."""
        raise NotImplementedError

    def nats(self, batch: Batch) -> Tensor:
        return self.model.nats(batch)

    def save(self) -> tuple[Tensors, Tensors]:
        """The weights and the optimizer's state, on the main rank at least."""
        return self.model.weights(), {}

    def load(self, weights: Tensors, state: Tensors) -> None:
        self.model.load_weights(weights)

    def optimizer_bytes(self) -> int:
        """The optimizer state that this rank holds."""
        return 0

    def close(self) -> None:
        """Leave the process as it was, for scoring or another job."""


class Counting(Engine):
    """For a model that counts."""

    one_pass = True

    def update(
        self, batches: Sequence[Batch], weight: float, rates: Rates, objective: Objective
    ) -> Update:
        for batch in batches:
            self.model.count(batch)  # type: ignore[operator]
        return Update(torch.zeros(()), torch.zeros(()))


def _compiles(config: TrainConfig, model: Model) -> bool:
    if config.compile != "auto":
        return config.compile
    # Triton builds its launchers with a C compiler.
    able = model.device.type == "cuda" and has_triton() and shutil.which("gcc") is not None
    short = (config.minutes or 10) < 10 or (config.steps or 1000) < 1000
    return able and config.zero < 3 and model.multiplied > _COMPILED_WEIGHTS and not short


class Descending(Engine):
    """What the engines that follow gradients share."""

    def __init__(self, model: Model, config: TrainConfig, precision: str, ranks: Ranks) -> None:
        super().__init__(model.to(ranks.device), config, precision, ranks)
        if config.activation_checkpointing:
            model.recompute_layers()
        if _compiles(config, model):
            model.compile_layers()
        self.optimizer = make_optimizer(model, config)
        self.parameters = {name: p for name, p in model.named_parameters() if p.requires_grad}
        rules = {p: group["rule"] for group in self.optimizer.param_groups for p in group["params"]}
        self.rules = {n: rules[p] for n, p in self.parameters.items() if rules[p] in MATRIX_STATE}
        self.elementwise = {n: p for n, p in self.parameters.items() if n not in self.rules}
        self.matrices = MatrixRules(torch.bfloat16 if precision == "bf16" else torch.float32)
        self.clip = 0.0 if config.optimizer == "muon" else config.clip

    def set_rates(self, rates: Rates) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * (
                rates.hashed if group["rule"] == "rows" else rates.general
            )

    def optimizer_bytes(self) -> int:
        states = [self.matrices.state, *self.optimizer.state.values()]
        return sum(t.nbytes for state in states for t in state.values() if isinstance(t, Tensor))


class DataParallel(Descending):
    def __init__(self, model: Model, config: TrainConfig, precision: str, ranks: Ranks) -> None:
        super().__init__(model, config, precision, ranks)
        kind = ranks.device.type
        for module in model.modules():
            if isinstance(module, HashedEmbedding):
                # On a GPU a sparse gradient makes the host wait, and NCCL cannot sum it.
                module.sparse = bool(self.rules) and kind == "cpu" and precision != "fp16"
        # Accelerate has no fp16 on CPUs, so the precision is handled here for every device.
        self.accelerator = Accelerator(cpu=kind == "cpu", mixed_precision="no")
        self.wrapped = self.accelerator.prepare_model(model)
        self.scaler = torch.amp.GradScaler(kind, FIRST_LOSS_SCALE, enabled=precision == "fp16")

    def _autocast(self) -> Any:
        lower = self.precision != "fp32"
        return (
            torch.autocast(self.ranks.device.type, DTYPES[self.precision])
            if lower
            else nullcontext()
        )

    def update(
        self, batches: Sequence[Batch], weight: float, rates: Rates, objective: Objective
    ) -> Update:
        total = torch.zeros((), device=self.ranks.device)
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self.accelerator.no_sync(self.wrapped):
                with self._autocast():
                    loss, nats = self.wrapped(batch, objective)
                # Ranks average their gradients, and the sum is wanted.
                self.scaler.scale(loss * (weight * self.ranks.count)).backward()
            total += nats.sum()
        self.scaler.unscale_(self.optimizer)
        norm = self._gradient_norm()
        if not self.scaler.is_enabled() or norm.isfinite():
            if self.clip:
                torch.nn.utils.clip_grads_with_norm_(self.parameters.values(), self.clip, norm)
            gradients = {name: self.parameters[name].grad for name in self.rules}
            for name, direction in self.matrices.directions(gradients, self.rules).items():  # type: ignore[arg-type]
                self.parameters[name].grad = direction
            self.set_rates(rates)
            self.optimizer.step()
        self.scaler.update()
        self.optimizer.zero_grad()
        return Update(total, norm)

    def _gradient_norm(self) -> Tensor:
        gradients = []
        for p in self.parameters.values():
            if p.grad is not None:
                if p.grad.is_sparse:
                    p.grad = p.grad.coalesce()
                gradients.append(p.grad.values() if p.grad.is_sparse else p.grad)
        return torch.nn.utils.get_total_norm(gradients, foreach=True)

    def nats(self, batch: Batch) -> Tensor:
        with self._autocast():
            return self.model.nats(batch)

    def save(self) -> tuple[Tensors, Tensors]:
        state = dict(self.matrices.state)
        for name, p in self.elementwise.items():
            if own := self.optimizer.state.get(p):
                state |= {f"{name}.{key}": own[key] for key in element_state(self.config)}
                state["step"] = own["step"]
        if scaler := self.scaler.state_dict():
            state["loss_scale"] = torch.tensor([scaler["scale"], scaler["_growth_tracker"]])
        return self.model.weights(), state

    def load(self, weights: Tensors, state: Tensors) -> None:
        self.model.load_weights(weights)
        state = {key: tensor.to(self.ranks.device) for key, tensor in state.items()}
        keys = element_state(self.config)
        for name, p in self.elementwise.items():
            if f"{name}.{keys[0]}" in state:
                own = {key: state[f"{name}.{key}"] for key in keys}
                self.optimizer.state[p] = own | {"step": state["step"].clone()}
        suffixes = tuple(MATRIX_STATE.values())
        self.matrices.state = {key: t for key, t in state.items() if key.endswith(suffixes)}
        if self.scaler.is_enabled() and "loss_scale" in state:
            scale, calm_steps = state["loss_scale"].tolist()
            restored = {"scale": scale, "_growth_tracker": int(calm_steps)}
            self.scaler.load_state_dict(self.scaler.state_dict() | restored)
