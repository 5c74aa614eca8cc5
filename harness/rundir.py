"""The only place that knows a run folder's layout. docs/formats.md describes it."""

import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

from harness import storage
from harness.errors import Superseded, UserError

FORMAT = 1
WEIGHTS, OPTIMIZER = "model.safetensors", "optimizer.safetensors"
_MARKER = "checkpoint.json"

Status = Literal["running", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float
    """Training time so far, over all starts."""
    valid_loss: float
    """Nats a token on the first `train.valid_tokens` of the validation data."""
    job: str

    @property
    def name(self) -> str:
        # The job is in the name so that two jobs never write into one folder.
        return f"{self.step:09d}-{self.job}"


def check_format(found: Any, newest: int, url: str) -> None:
    if not isinstance(found, int) or found > newest:
        raise UserError(
            f"{url} has format {found}, and this release reads up to {newest}. "
            "Upgrade textgen-harness."
        )


class Evaluations:
    """Where the scores on one set of held-out data are kept."""

    def __init__(self, url: str) -> None:
        self._each = storage.join(url, "evaluations")
        self.report_url = storage.join(url, "report.html")
        self.results_url = storage.join(url, "results.json")
        self.newest_samples_url = storage.join(url, "samples.jsonl")

    def result_url(self, step: int) -> str:
        return storage.join(self._each, f"{step:09d}.json")

    def samples_url(self, step: int) -> str:
        return storage.join(self._each, f"{step:09d}.jsonl")

    def steps(self) -> list[int]:
        return [int(name[:-5]) for name in storage.names(self._each) if name.endswith(".json")]


class RunDir:
    def __init__(self, url: str) -> None:
        self.url = storage.absolute(str(url))
        self.report_url = self.evaluations().report_url
        self.comparison_url = self.path("comparison.html")
        self.vocabulary_url = self.path("vocabulary")
        """The tokenizer and the schema, so that generation needs no shards."""
        self.discriminator_url = self.path("discriminator.safetensors")
        self.trackers_url = self.path("trackers")

    def path(self, *parts: str) -> str:
        return storage.join(self.url, *parts)

    def evaluations(self, table: str | None = None) -> Evaluations:
        """On the validation data, or on the table that has this short name."""
        return Evaluations(self.path("tests", table) if table else self.url)

    def exists(self) -> bool:
        return storage.exists(self.path("run.json"))

    def record(self) -> dict[str, Any]:
        """The resolved `recipe`, the `hardware`, the `data` digest and the shards' address."""
        try:
            record = storage.read_json(self.path("run.json"))
        except FileNotFoundError:
            raise UserError(
                f"There is no run at {self.url}. Give the run.dir of a training run."
            ) from None
        check_format(record.get("format"), FORMAT, self.url)
        return record

    def write_record(self, **fields: Any) -> None:
        storage.write_json(self.path("run.json"), {"format": FORMAT, **fields})

    @property
    def own_shards_url(self) -> str:
        return self.path("shards")

    @property
    def shards_url(self) -> str:
        record = self.record()
        if record.get("export"):
            raise UserError(f"{self.url} is an export, with no data. Give the run it came from.")
        return record["recipe"]["data"]["shards"] or self.own_shards_url

    def claim(self) -> str:
        """Become the one job that may commit here. No lock is held, so none outlives a kill."""
        job = uuid.uuid4().hex[:8]
        storage.write_json(self.path("owner.json"), {"job": job})
        self.set_status(job, "running")
        return job

    def _owner(self) -> str:
        return storage.read_json(self.path("owner.json"))["job"]

    def check_owner(self, job: str) -> None:
        if self._owner() != job:
            raise Superseded(f"A newer job has taken over {self.url}, so this one stops.")

    def set_status(self, job: str, status: Status) -> None:
        storage.write_json(self.path("jobs", f"{job}.json"), {"status": status})

    def status(self) -> Status | None:
        """What the newest job last said. A killed job still says `running`."""
        try:
            return storage.read_json(self.path("jobs", f"{self._owner()}.json"))["status"]
        except FileNotFoundError:
            return None

    def checkpoints(self) -> list[Checkpoint]:
        """The whole checkpoints, oldest first."""
        by_step = {}
        for name in storage.names(self.path("checkpoints")):
            with suppress(FileNotFoundError):
                marker = storage.read_json(self.path("checkpoints", name, _MARKER))
                by_step[marker["step"]] = Checkpoint(**marker)
        return list(by_step.values())

    def read_tensors(self, checkpoint: Checkpoint, file: str) -> dict[str, Any]:
        import safetensors.torch

        url = self.path("checkpoints", checkpoint.name, file)
        try:
            return safetensors.torch.load(storage.read_bytes(url))
        except safetensors.SafetensorError as error:
            raise UserError(
                f"{url} is damaged: {error}. Delete its folder to use the checkpoint before it."
            ) from error

    def commit(
        self, checkpoint: Checkpoint, files: dict[str, bytes], metrics: list[dict[str, Any]]
    ) -> None:
        """Write a checkpoint and the metrics since the one before, unless a newer job has come."""
        self.check_owner(checkpoint.job)
        lines = "".join(json.dumps(row) + "\n" for row in metrics)
        storage.write_bytes(self.path("metrics", f"{checkpoint.name}.jsonl"), lines.encode())
        self.write_checkpoint(checkpoint, files, lambda: self.check_owner(checkpoint.job))

    def write_checkpoint(
        self,
        checkpoint: Checkpoint,
        files: dict[str, bytes],
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """The files, then the marker, if `check` does not object."""
        for name, data in files.items():
            storage.write_bytes(self.path("checkpoints", checkpoint.name, name), data)
        check()
        storage.write_json(self.path("checkpoints", checkpoint.name, _MARKER), asdict(checkpoint))

    def prune(self, keep: int) -> None:
        """Keep the newest `keep` and the best. Remove the rest, and what killed jobs left."""
        whole = self.checkpoints()
        kept = {c.name for c in [*whole[-keep:], min(whole, key=lambda c: c.valid_loss)]}
        for name in storage.names(self.path("checkpoints")):
            # A later step may be one that a newer job is writing.
            if name not in kept and name < f"{whole[-1].step:09d}":
                storage.remove(self.path("checkpoints", name, _MARKER))
                storage.remove(self.path("checkpoints", name))

    def metrics(self) -> list[dict[str, Any]]:
        """One row for each logged step. Those of checkpoints also have `valid_loss`."""
        rows: list[dict[str, Any]] = []
        for name in storage.names(self.path("metrics")):
            text = storage.read_bytes(self.path("metrics", name))
            added = [json.loads(line) for line in text.splitlines()]
            while added and rows and rows[-1]["step"] >= added[0]["step"]:
                rows.pop()  # Those steps were lost before their marker, and trained again.
            rows += added
        return rows
