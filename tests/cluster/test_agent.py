"""One agent's decisions. The test plays its peers, its ranks and its Auto Scaling groups."""

from datetime import UTC, datetime
from unittest.mock import Mock

import pytest

from harness import storage
from harness.cluster import agent
from harness.cluster.roster import SILENT_SECONDS, Node, Roster, announce


class Bench:
    """Runs the agent of node b, which takes a turn at each `yield` of a script."""

    def __init__(self, cluster, folder, monkeypatch):
        self.cluster, self.folder = cluster, folder
        self.groups = Mock()
        self.teams, self.ranks = [], None
        monkeypatch.setattr(agent, "Groups", lambda cluster: self.groups)
        monkeypatch.setattr(agent, "launch_ranks", self._launch)

    def _launch(self, recipe, team, node, ranks_per_node):
        self.teams.append([member.name for member in team])
        self.ranks = Mock(**{"status.return_value": None})
        return self.ranks

    def run(self, script):
        node = Node(name="b", address="127.0.0.1")
        agent.Agent(self.cluster, self.folder, node, lambda: next(script, "leave"), 0).run()

    def peer(self, name, **fields):
        newest = Roster.read(self.folder.nodes_url).round
        announce(self.folder.nodes_url, Node(name=name, address="", round=newest, **fields))

    def silence(self, name):
        url = storage.join(self.folder.nodes_url, f"{name}.json")
        record = storage.read_json(url)
        storage.write_json(url, record | {"seen": record["seen"] - SILENT_SECONDS - 1})


@pytest.fixture
def bench(cluster, job_folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Bench(cluster, job_folder, monkeypatch)


def test_a_host_that_vanishes_is_succeeded_and_the_cluster_keeps_running(bench):
    def script():
        bench.peer("a")
        yield
        bench.silence("a")
        yield
        bench.ranks.stop.assert_called_once()
        bench.peer("c")
        yield

    bench.run(script())
    assert bench.teams == [["a", "b"], ["b", "c"]]
    assert bench.folder.ending() is None
    bench.groups.nodes.shut_down.assert_not_called()


def test_only_a_launched_job_postpones_the_shutdown(bench):
    def script():
        yield
        yield
        assert bench.groups.mock_calls == []
        bench.peer("c")
        yield
        yield

    bench.run(script())
    bench.groups.nodes.postpone_shutdown.assert_called_once()
    bench.groups.worker.postpone_shutdown.assert_called_once()


def test_failures_with_different_peers_do_not_end_the_job(bench):
    def script():
        for name in "cde":
            bench.peer(name)
            yield
            bench.ranks.status.return_value = 1
            yield

    bench.run(script())
    assert len(bench.teams) == agent.LAUNCH_ATTEMPTS
    assert bench.folder.ending() is None


def test_a_job_past_its_time_empties_both_groups(bench):
    job = bench.folder.job()
    bench.folder.publish(job.model_copy(update={"deadline": datetime.now(UTC)}))
    bench.run(iter([False]))
    assert bench.folder.ending().outcome == "timed out"
    bench.groups.nodes.shut_down.assert_called_once()
    bench.groups.worker.shut_down.assert_called_once()
