"""The processes of one job, and how they agree."""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from accelerate import PartialState
from accelerate.state import AcceleratorState

from harness import hardware
from harness.config import TrainConfig
from harness.errors import HarnessError, UserError
from harness.training.launch import free_port, is_launched

T = TypeVar("T")


class Ranks:
    def __init__(self, config: TrainConfig) -> None:
        timeout = timedelta(minutes=config.timeout_minutes)
        cpu = hardware.best_device().type == "cpu"
        os.environ.pop("ACCELERATE_USE_CPU", None)  # With it, Accelerate silently drops DeepSpeed.
        AcceleratorState._reset_state(reset_partial_state=True)  # An earlier job's, in a notebook.
        self._made_up: dict[str, str] = {}
        if config.zero and "RANK" not in os.environ:
            # Without these, DeepSpeed looks for MPI.
            self._made_up = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
            self._made_up |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
            os.environ.update(self._made_up)
        self.count = int(os.environ.get("WORLD_SIZE", 1))
        threads = torch.get_num_threads()
        if is_launched():  # Launchers limit each rank to one thread, however many cores are idle.
            threads = max(1, hardware.cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        self._owns_group = (self.count > 1 or config.zero) and not dist.is_initialized()
        if self._owns_group:
            dist.init_process_group("gloo" if cpu else "nccl", timeout=timeout)
        state = PartialState(cpu=cpu)
        torch.set_num_threads(threads)
        if state.num_processes != self.count:
            raise UserError(
                f"{self.count} ranks were started, but Accelerate sees {state.num_processes}. "
                "Use `harness train --processes N`, or `accelerate launch --multi_gpu`."
            )
        self.rank: int = state.process_index
        self.device = torch.device("cpu") if cpu else state.device
        self.is_main = self.rank == 0
        if self.count > 1:
            # Agreements go over the CPU, so that they never wait for a GPU's queue.
            self._quick = dist.new_group(backend="gloo", timeout=timeout)
            self._patient = dist.new_group(backend="gloo", timeout=timedelta(days=1))

    def gather(self, values: Sequence[float]) -> torch.Tensor:
        """Every rank's values, a row each."""
        table = torch.zeros(self.count, len(values), dtype=torch.float64)
        table[self.rank] = torch.tensor(values, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(table, group=self._quick)
        return table

    def on_main(self, work: Callable[[], T]) -> T:
        """Do `work` once, however long it takes, and give every rank its result or its error."""
        if self.count == 1:
            return work()
        outcome: list = [None]
        if self.is_main:
            try:
                outcome = [work()]
            except HarnessError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome, group=self._patient)
        if isinstance(outcome[0], HarnessError):
            raise self.said_once(outcome[0])
        return outcome[0]

    def share(self, tensors: Iterable[torch.Tensor]) -> None:
        """Give every rank the main one's values of these tensors, which are on the CPU."""
        for tensor in tensors if self.count > 1 else ():
            dist.broadcast(tensor, 0, group=self._quick)

    def said_once(self, error: HarnessError) -> HarnessError:
        """For an error that all ranks raise: only the first has words."""
        return error if self.is_main else type(error)()

    def close(self) -> None:
        if self._owns_group:
            dist.destroy_process_group()
        if self._made_up:  # Or a later job would think that a launcher had started it.
            for name in [*self._made_up, "LOCAL_WORLD_SIZE"]:
                os.environ.pop(name, None)
