"""How much of the budget is spent, and the learning rate that follows."""

import math
from typing import NamedTuple

from harness.config import TrainConfig

_ANNEALED_SHARE = 0.8


class Rates(NamedTuple):
    """Shares of the peak learning rates."""

    general: float
    hashed: float


class Schedule:
    def __init__(self, config: TrainConfig, steps_per_epoch: int, *, one_pass: bool) -> None:
        self._config, self._steps_per_epoch = config, steps_per_epoch
        self._steps = config.steps or math.ceil((config.epochs or 0) * steps_per_epoch) or math.inf
        if most := 1 if one_pass else config.max_epochs:
            self._steps = min(self._steps, math.ceil(most * steps_per_epoch))
        self._seconds = 60 * (config.minutes or math.inf)

    def progress(self, step: int, seconds: float) -> float:
        """From 0 to 1. Even the smallest budget buys one step."""
        return min(max(step / self._steps, seconds / self._seconds), 1.0) if step else 0.0

    def rates(self, step: int, progress: float) -> Rates:
        passes = step / progress / self._steps_per_epoch if progress else 1
        rate = self.rate(step, progress)
        return Rates(rate, rate / max(passes, 1) ** self._config.hashed_slowdown)

    def rate(self, step: int, progress: float) -> float:
        warmth = (step + 1) / self._config.warmup_steps
        if self._config.schedule == "inverse_sqrt":
            return min(warmth, warmth**-0.5)
        annealed = (1 - progress) / _ANNEALED_SHARE if self._config.schedule == "linear" else 1
        return min(warmth, 1) * min(annealed, 1)
