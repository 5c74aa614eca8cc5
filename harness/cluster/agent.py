"""A GPU node's agent: meet the other nodes, launch the ranks, and launch again when one is lost."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import yaml

from harness.cluster.groups import Groups, ShutdownPostponer
from harness.cluster.job import JobFolder
from harness.cluster.launch import SAVE_SECONDS, launch_ranks
from harness.cluster.process import Process
from harness.cluster.roster import Node, Roster, announce
from harness.cluster.settings import Cluster
from harness.training.launch import free_port

log = logging.getLogger(__name__)

# Counted for each team, so that losing nodes never uses them up.
LAUNCH_ATTEMPTS = 3


class Agent:
    def __init__(
        self,
        cluster: Cluster,
        folder: JobFolder,
        node: Node,
        must_leave: Callable[[], bool],
        poll_seconds: float,
    ) -> None:
        self._cluster = cluster
        self._folder = folder
        self._job = folder.job()
        self._node = node
        self._must_leave = must_leave
        self._poll_seconds = poll_seconds
        self._groups = Groups(cluster)
        self._postponer = ShutdownPostponer([self._groups.nodes, self._groups.worker])
        self._recipe = Path(f"{self._job.recipe['name'].replace('/', '-')}.yaml").resolve()
        self._ranks: Process | None = None
        self._team: tuple[str, ...] = ()
        self._failures: Counter[tuple[str, ...]] = Counter()

    def run(self) -> None:
        self._recipe.write_text(yaml.safe_dump(self._job.recipe))
        try:
            self._enter_round(self._roster().round + 1)
            while self._folder.ending() is None and not self._must_leave():
                self._announce()
                self._step(self._roster())
                time.sleep(self._poll_seconds)
        finally:
            self._stop_ranks()
            self._node.state = "left"
            self._announce()

        if ending := self._folder.ending():
            log.info("The job has ended (%s): %s", ending.outcome, ending.reason)
            self._wait_for_others_to_save()
            if ending.outcome != "finished":
                self._groups.worker.shut_down()
            self._groups.nodes.shut_down()
        else:
            log.info("This node is going away. The job resumes when it has been replaced.")

    def _step(self, roster: Roster) -> None:
        team = roster.team(self._cluster.nodes)
        names = tuple(node.name for node in team)
        if team and all(node.state == "done" for node in team):
            self._folder.end("finished", "training is complete")
        elif self._job.overdue:
            self._folder.end("timed out", "it reached its maximum time")
        elif roster.round > self._node.round:
            self._enter_round(roster.round)
        elif self._ranks is None:
            if self._node.name in names:
                self._launch(team)
        elif names != self._team:
            log.info("A node has gone. Waiting for its replacement.")
            self._enter_round(roster.round + 1)
        else:
            self._watch(self._ranks)

    def _launch(self, team: list[Node]) -> None:
        self._team = tuple(node.name for node in team)
        log.info("Round %d: launching with %s", self._node.round, ", ".join(self._team))
        self._ranks = launch_ranks(self._recipe, team, self._node, self._cluster.gpus_per_node)
        self._node.state = "training"

    def _watch(self, ranks: Process) -> None:
        if self._node.name == self._team[0]:
            self._postponer.keep_running()
        status = ranks.status()
        if status == 0:
            self._node.state = "done"
        elif status is not None:
            log.info("The launch exited with status %d.", status)
            self._failures[self._team] += 1
            if self._failures[self._team] >= LAUNCH_ATTEMPTS:
                self._folder.end("failed", f"{LAUNCH_ATTEMPTS} launches on the same nodes failed")
            else:
                self._enter_round(self._node.round + 1)

    def _enter_round(self, number: int) -> None:
        self._stop_ranks()
        self._node.port = free_port()
        self._node.round = number
        self._node.state = "waiting"
        self._announce()

    def _stop_ranks(self) -> None:
        if self._ranks:
            self._ranks.stop(SAVE_SECONDS + 10, meanwhile=self._announce)
            self._ranks = None

    def _wait_for_others_to_save(self) -> None:
        while self._roster().live:
            time.sleep(self._poll_seconds)

    def _roster(self) -> Roster:
        return Roster.read(self._folder.nodes_url)

    def _announce(self) -> None:
        announce(self._folder.nodes_url, self._node)
