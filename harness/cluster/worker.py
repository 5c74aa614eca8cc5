"""The evaluation worker's agent: keep `harness evaluate --follow` going until the last report."""

import logging
import time
from collections.abc import Callable

from harness.cluster.groups import Groups, ShutdownPostponer
from harness.cluster.job import JobFolder
from harness.cluster.process import Process
from harness.cluster.roster import Roster
from harness.cluster.settings import Cluster

log = logging.getLogger(__name__)

RESTART_SECONDS = 30
FINAL_ATTEMPTS = 3
# Evaluating the last checkpoint may run past the job's deadline by this much.
FINAL_SECONDS = 3600


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        folder: JobFolder,
        must_leave: Callable[[], bool],
        poll_seconds: float,
    ) -> None:
        self._folder = folder
        self._job = folder.job()
        self._must_leave = must_leave
        self._poll_seconds = poll_seconds
        self._group = Groups(cluster).worker
        self._postponer = ShutdownPostponer([self._group])

    def run(self) -> None:
        attempts_left, next_start = FINAL_ATTEMPTS, 0.0
        while attempts_left and self._wanted():
            # A follower that started earlier may have left at a pause, before the last checkpoint.
            final = self._folder.ending() is not None
            if final or (time.monotonic() >= next_start and self._training()):
                status = self._follow()
                next_start = time.monotonic() + RESTART_SECONDS
                if final:
                    attempts_left = 0 if status == 0 else attempts_left - 1
            time.sleep(self._poll_seconds)
        if not self._must_leave():
            log.info("The worker is done.")
            self._group.shut_down()

    def _follow(self) -> int | None:
        follower = Process(["-m", "harness", "evaluate", self._job.run_dir, "--follow"])
        try:
            while follower.status() is None and self._wanted():
                # Until the job ends, the nodes keep this machine running: it never outlasts them.
                if self._folder.ending():
                    self._postponer.keep_running()
                time.sleep(self._poll_seconds)
            return follower.status()
        finally:
            follower.stop(grace_seconds=10)

    def _training(self) -> bool:
        return any(node.state == "training" for node in Roster.read(self._folder.nodes_url).live)

    def _wanted(self) -> bool:
        if self._must_leave() or time.time() > self._job.deadline.timestamp() + FINAL_SECONDS:
            return False
        ending = self._folder.ending()
        return ending is None or ending.outcome == "finished"
