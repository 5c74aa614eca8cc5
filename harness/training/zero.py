"""DeepSpeed ZeRO 1, 2 and 3. Checkpoints stay whole, so any layout resumes any other."""

import logging
import math
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from harness.config import TrainConfig
from harness.errors import import_extra
from harness.models.base import Batch, Model, Objective
from harness.training.engines import FIRST_LOSS_SCALE, Descending, Tensors, Update
from harness.training.optimizers import MATRIX_STATE, element_state
from harness.training.ranks import Ranks
from harness.training.schedule import Rates

_ACCUMULATION = 2
"""Above 1, DeepSpeed accumulates until it is told to step. It does not count the batches."""


def deepspeed_config(config: TrainConfig, precision: str, clip: float) -> dict[str, Any]:
    bucket = 20_000_000
    zero: dict[str, Any] = {"stage": config.zero, "reduce_bucket_size": bucket}
    if config.offload:
        zero["offload_optimizer"] = {"device": "cpu"}
    return {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": _ACCUMULATION,
        "gradient_clipping": clip,  # Left out, it would be 1.
        "zero_optimization": zero,
        "zero_allow_untested_optimizer": True,
        "zero_force_ds_cpu_optimizer": False,
        "bf16": {"enabled": precision == "bf16"},
        "fp16": {
            "enabled": precision == "fp16",
            "initial_scale_power": int(math.log2(FIRST_LOSS_SCALE)),
            "hysteresis": 1,
        },
    }


class Zero(Descending):
    def __init__(self, model: Model, config: TrainConfig, precision: str, ranks: Ranks) -> None:
        super().__init__(model, config, precision, ranks)
        first = {name: tensor.to("cpu", copy=True) for name, tensor in model.weights().items()}
        self.shapes = {name: p.shape for name, p in self.parameters.items()}
        self.owners = _balance(
            {name: self.shapes[name].numel() for name in self.rules}, ranks.count
        )
        self._linear = F.linear  # Stage 3 replaces it for the whole process.
        warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed")
        with redirect_stdout(sys.stderr):  # DeepSpeed logs to standard output.
            deepspeed = import_extra("deepspeed", "deepspeed", f"train.zero={config.zero}")
            deepspeed.utils.logger.setLevel(logging.ERROR)
            deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # Needs a compiler.
            if ranks.device.type == "cpu":  # torch emulates it, so a recipe can be tried anywhere.
                deepspeed.get_accelerator().is_fp16_supported = lambda: True
            deepspeed.init_distributed(dist.get_backend())
            settings = deepspeed_config(config, precision, self.clip)
            self.engine, *_ = deepspeed.initialize(
                model=model, optimizer=self.optimizer, config=settings
            )
        self.whole = deepspeed.utils
        self._allocate_state()
        self.load(first, {})  # In 16 bits, DeepSpeed has rounded its master weights.

    def update(
        self, batches: Sequence[Batch], weight: float, rates: Rates, objective: Objective
    ) -> Update:
        total = torch.zeros((), device=self.ranks.device)
        self.set_rates(rates)
        for batch in batches:
            self.engine.set_gradient_accumulation_boundary(batch is batches[-1])
            loss, nats = self.engine(batch, objective)
            self.engine.backward(loss * (weight * self.ranks.count * _ACCUMULATION))
            total += nats.sum()
            norm = self._set_directions() if self.rules and batch is batches[-1] else None
            self.engine.step()
        if norm is None:
            overflowed = self.precision == "fp16" and self.engine.optimizer.overflow
            norm = torch.as_tensor(math.inf if overflowed else self.engine.get_global_grad_norm())
        return Update(total, norm)

    def _set_directions(self) -> Tensor:
        """Each matrix's owner turns its gradient into a direction. Gives the gradients' norm."""
        scale = float(self.engine.optimizer.loss_scale)
        mine, norms = {}, []
        for name, p in self.parameters.items():
            gradient = self.whole.safe_get_full_grad(p).to(self.ranks.device).float() / scale
            norms.append(gradient.norm())
            if self.owners.get(name) == self.ranks.rank:
                mine[name] = gradient
        norm = torch.stack(norms).norm()
        if self.precision == "fp16" and not norm.isfinite():
            return norm  # DeepSpeed sees it too, and skips the step.
        directions = self.matrices.directions(mine, self.rules)
        for name in self.rules:
            direction = self._from_owner(name, directions.get(name), self.shapes[name])
            self._set("grad", self.parameters[name], direction)
        for group in self.optimizer.param_groups:
            group["gain"] = scale  # DeepSpeed will divide the directions by the loss scale.
        return norm

    def _from_owner(self, name: str, value: Tensor | None, shape: Sequence[int]) -> Tensor:
        value = (
            torch.zeros(*shape, device=self.ranks.device) if value is None else value.contiguous()
        )
        dist.broadcast(value, self.owners[name])
        return value

    def _set(self, what: str, p: Tensor, whole: Tensor, *key: str) -> None:
        """Set a parameter's `fp32_param`, `grad` or `optimizer_state` from a whole tensor."""
        value, scope = whole.to(self.ranks.device), "full"
        if self.config.zero == 3:  # Its own cutting fails unless the ranks divide the size.
            padded = F.pad(value.flatten(), (0, -value.numel() % self.ranks.count))
            value, scope = padded.chunk(self.ranks.count)[self.ranks.rank], "local"
        getattr(self.whole, f"safe_set_{scope}_{what}")(p, value, *key)

    def nats(self, batch: Batch) -> Tensor:
        return self.engine(batch)[1]

    def save(self) -> tuple[Tensors, Tensors]:
        weights: Tensors = {}
        state: Tensors = {}

        def keep(where: Tensors, key: str, tensor: Tensor) -> None:
            if self.ranks.is_main:
                where[key] = tensor.detach().to("cpu", torch.float32, copy=True)

        keep(state, "step", next(own["step"] for own in self.optimizer.state.values() if own))
        for name, p in self.parameters.items():
            keep(weights, name, self.whole.safe_get_full_fp32_param(p))
            if rule := self.rules.get(name):
                key, shape = f"{name}.{MATRIX_STATE[rule]}", self.shapes[name]
                shape = shape if rule == "muon" else torch.Size([shape[0], 1])
                keep(state, key, self._from_owner(name, self.matrices.state.get(key), shape))
            else:
                for key in element_state(self.config):
                    keep(state, f"{name}.{key}", self.whole.safe_get_full_optimizer_state(p, key))
        return weights, state

    def load(self, weights: Tensors, state: Tensors) -> None:
        device = self.ranks.device
        for own in self.optimizer.state.values():
            if "step" in own and "step" in state:
                own["step"].copy_(state["step"])
        for name, p in self.parameters.items():
            self._set("fp32_param", p, weights[name])
            if self.config.zero < 3:  # Stage 3 updates the working copy itself.
                p.data.copy_(weights[name])
            if rule := self.rules.get(name):
                key = f"{name}.{MATRIX_STATE[rule]}"
                if key in state and self.owners[name] == self.ranks.rank:
                    self.matrices.state[key] = state[key].to(device)
            elif "step" in state:
                for key in element_state(self.config):
                    self._set("optimizer_state", p, state[f"{name}.{key}"], key)

    def close(self) -> None:
        F.linear = self._linear
        self.whole.groups._release_process_group_references()

    def _allocate_state(self) -> None:
        """DeepSpeed links to the state once, before torch would have allocated all of it."""
        zero = self.engine.optimizer
        if self.config.zero < 3:
            groups = list(enumerate(zero.single_partition_of_fp32_groups))
        else:
            flats = zero.fp32_partitioned_groups_flat
            groups = [(zero.sub_group_to_group_id[i], flat) for i, flat in enumerate(flats)]
        for group, flat in groups:
            if self.optimizer.param_groups[group]["rule"] not in MATRIX_STATE:
                own = {key: torch.zeros_like(flat) for key in element_state(self.config)}
                self.optimizer.state[flat] = own | {"step": flat.new_zeros(())}
        if self.config.zero < 3:
            zero._lazy_init_hp_params_optimizer_state()


def _balance(sizes: dict[str, int], ranks: int) -> dict[str, int]:
    """Give each matrix to a rank, so that the ranks hold about the same."""
    loads, owners = [0] * ranks, {}
    for name in sorted(sizes, key=lambda name: -sizes[name]):
        owners[name] = loads.index(min(loads))
        loads[owners[name]] += sizes[name]
    return owners
