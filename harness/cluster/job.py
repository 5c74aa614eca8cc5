"""A job's folder in the bucket: the only channel between the commands and the machines.

clusters/NAME/current-job              the newest job's id
clusters/NAME/jobs/ID/job.json         what to run
                      code/            what infra/node/boot.sh installs
                      nodes/           each agent's heartbeat
                      ending.json      why the job ends; whoever sees it winds down
                      install-ROLE.log left by boot.sh when the install fails
"""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from harness import storage
from harness.cluster.settings import Cluster
from harness.errors import UserError

Outcome = Literal["finished", "stopped", "failed", "timed out"]


class Job(BaseModel, frozen=True):
    id: str
    recipe: dict[str, Any]
    submitted: datetime
    deadline: datetime

    @property
    def run_dir(self) -> str:
        return str(self.recipe["run"]["dir"])

    @property
    def overdue(self) -> bool:
        return datetime.now(UTC) > self.deadline


class Ending(BaseModel, frozen=True):
    outcome: Outcome
    reason: str


class JobFolder:
    def __init__(self, cluster: Cluster, job_id: str) -> None:
        self.id = job_id
        self._pointer = _current_job_url(cluster)
        self._url = storage.join(cluster.url, "clusters", cluster.name, "jobs", job_id)
        self.code_url = storage.join(self._url, "code")
        self.nodes_url = storage.join(self._url, "nodes")
        self._job_url = storage.join(self._url, "job.json")
        self._ending_url = storage.join(self._url, "ending.json")

    @classmethod
    def current(cls, cluster: Cluster) -> "JobFolder":
        pointer = _current_job_url(cluster)
        if not storage.exists(pointer):
            raise UserError(
                f"No job has been submitted to {cluster.name!r}. "
                "Start one with `harness cluster submit recipe=NAME`."
            )
        return cls(cluster, storage.read_bytes(pointer).decode())

    def publish(self, job: Job) -> None:
        storage.write_json(self._job_url, job.model_dump(mode="json"))
        storage.write_bytes(self._pointer, self.id.encode())

    def job(self) -> Job:
        return Job.model_validate(storage.read_json(self._job_url))

    def ending(self) -> Ending | None:
        if not storage.exists(self._ending_url):
            return None
        return Ending.model_validate(storage.read_json(self._ending_url))

    def end(self, outcome: Outcome, reason: str) -> None:
        """Record why the job ends, unless it already has a reason."""
        if self.ending() is None:
            storage.write_json(self._ending_url, {"outcome": outcome, "reason": reason})

    def install_log(self, role: str) -> str | None:
        url = storage.join(self._url, f"install-{role}.log")
        return storage.read_bytes(url).decode(errors="replace") if storage.exists(url) else None


def _current_job_url(cluster: Cluster) -> str:
    return storage.join(cluster.url, "clusters", cluster.name, "current-job")
