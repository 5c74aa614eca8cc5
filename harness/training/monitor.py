"""Metrics: for the progress bar, the run folder and Accelerate's trackers."""

import logging
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, get_available_trackers
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from harness import hardware, storage
from harness.config import TrainConfig
from harness.errors import HarnessError, UserError, choices
from harness.rundir import RunDir
from harness.training.engines import Engine, Update

log = logging.getLogger(__name__)

MOST_OVERFLOWS = 12
"""fp16 steps in a row. The loss scale halves at each, and is near 1 by then."""
LOG_SECONDS = 15


def check_trackers(config: TrainConfig) -> None:
    installed = [str(tracker) for tracker in get_available_trackers()] if config.trackers else []
    for name in config.trackers:
        if name not in installed:
            raise UserError(
                f"train.trackers names {name}, which is not installed. Install it with pip. "
                + choices(name, installed)
            )


class Monitor:
    """Reads the device only when it writes a row, so that most steps never wait for a GPU."""

    def __init__(self, engine: Engine, folder: RunDir, config: TrainConfig) -> None:
        self._engine, self._ranks, self._folder, self._config = engine, engine.ranks, folder, config
        self._rows: list[dict[str, Any]] = []
        self._updates: list[Update] = []
        self._tokens, self._waited, self._overflows = 0, 0.0, 0
        device = self._ranks.device
        self._ceiling = device.type == "cuda" and hardware.ceiling(device, engine.precision)
        self._since = self._logged = time.perf_counter()
        self._scratch = tempfile.TemporaryDirectory()
        self._trackers = [self._tracker(name) for name in config.trackers if self._ranks.is_main]
        console = Console(stderr=True)
        columns = (
            BarColumn(20),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}"),
        )
        hidden = not (self._ranks.is_main and console.is_terminal)
        self._bar = Progress(*columns, console=console, disable=hidden, refresh_per_second=2)
        self._task = self._bar.add_task("", total=1)
        self._bar.start()

    def _tracker(self, name: str) -> Any:
        kind = LOGGER_TYPE_TO_CLASS[name]
        local = (
            self._folder.trackers_url if storage.is_local(self._folder.url) else self._scratch.name
        )
        tracker = (
            kind("train", local) if kind.requires_logging_directory else kind("textgen-harness")
        )
        tracker.start()
        return tracker

    def add(
        self, step: int, progress: float, rate: float, update: Update, tokens: int, waited: float
    ) -> None:
        self._updates.append(update)
        self._tokens, self._waited = self._tokens + tokens, self._waited + waited
        self._latest = step, progress, rate
        if step <= 50 or step % 10 == 0:
            self.flush()

    def flush(self) -> None:
        """Write a row for the steps since the last one. Raises if training has diverged."""
        if not self._updates:
            return
        step, progress, rate = self._latest
        nats = torch.stack([update.nats for update in self._updates]).sum().item()
        norms = [float(update.gradient_norm) for update in self._updates]
        table = self._ranks.gather([nats, self._waited])
        loss = float(table[:, 0].sum()) / max(self._tokens, 1)
        for norm in norms:
            self._overflows = 0 if math.isfinite(norm) else self._overflows + 1
        self.check(step, loss)
        now = time.perf_counter()
        row: dict[str, Any] = {
            "step": step,
            "tokens_per_second": self._tokens / (now - self._since),
        }
        row["data_wait"] = float(table[:, 1].max()) / (now - self._since)
        line = f"step {step:,}"
        if not self._engine.one_pass:
            row |= {"loss": loss, "learning_rate": rate * self._config.learning_rate}
            row["gradient_norm"] = norms[-1] if math.isfinite(norms[-1]) else None
            flops = self._engine.flops_a_token * row["tokens_per_second"]
            row["teraflops_per_rank"] = flops / self._ranks.count / 1e12
            if self._ceiling:
                row["utilisation"] = flops / self._ranks.count / self._ceiling
            line += f", loss {loss:.3f}"
        self._rows.append(row)
        self._track(row)
        line += f", {row['tokens_per_second']:,.0f} tokens/s"
        self._bar.update(self._task, completed=progress, description=line)
        if self._bar.disable and self._ranks.is_main and now - self._logged > LOG_SECONDS:
            log.info("%3.0f%%, %s", 100 * progress, line)
            self._logged = now
        self._updates, self._tokens, self._waited, self._since = [], 0, 0.0, now

    def check(self, step: int, loss: float) -> None:
        fp16 = self._engine.precision == "fp16"
        if fp16 and (self._overflows >= MOST_OVERFLOWS or not math.isfinite(loss)):
            cause = "fp16 keeps overflowing. Set train.precision to bf16 or fp32, or lower"
        elif not math.isfinite(loss) or (self._overflows and not fp16):
            cause = "the loss or its gradient is NaN or infinite. In a new run.dir, lower"
        else:
            return
        raise self._ranks.said_once(
            HarnessError(
                f"Training stopped at step {step}: {cause} the learning rates (train.learning_rate="
                f"{self._config.learning_rate}). The last good checkpoint is kept."
            )
        )

    def take_rows(self, valid_loss: float) -> list[dict[str, Any]]:
        """The rows since the last checkpoint. The last of them gains the validation loss."""
        rows, self._rows = self._rows, []
        added = {"valid_loss": valid_loss, "optimizer_bytes": self._engine.optimizer_bytes()}
        rows[-1] |= added
        self._track({"step": rows[-1]["step"], **added})
        return rows

    def _track(self, row: dict[str, Any]) -> None:
        for tracker in self._trackers:
            tracker.log(
                {k: v for k, v in row.items() if k != "step" and v is not None}, step=row["step"]
            )

    def close(self) -> None:
        self._bar.stop()
        for tracker in self._trackers:
            tracker.finish()
        # Trackers append to their files, which S3 cannot do, so those are copied at the end.
        for file in filter(Path.is_file, Path(self._scratch.name).rglob("*")):
            name = file.relative_to(self._scratch.name).as_posix()
            storage.write_bytes(storage.join(self._folder.trackers_url, name), file.read_bytes())
        self._scratch.cleanup()
