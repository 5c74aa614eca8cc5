"""Looking at the current job, and stopping it."""

import time
from collections.abc import Iterator

from harness import storage
from harness.cluster.groups import Groups
from harness.cluster.job import Job, JobFolder
from harness.cluster.launch import SAVE_SECONDS
from harness.cluster.roster import Roster
from harness.cluster.settings import Cluster
from harness.rundir import RunDir

INSTALL_LOG_LINES = 15


def addresses(job: Job) -> list[tuple[str, str]]:
    url = RunDir(job.run_dir).report_url
    report = url if storage.exists(url) else f"{url} (not written yet)"
    return [("job", job.id), ("run", job.run_dir), ("report", report), ("link", storage.link(url))]


def status(cluster: Cluster) -> Iterator[tuple[str, str]]:
    folder = JobFolder.current(cluster)
    job = folder.job()
    groups = Groups(cluster)
    yield "state", _state(cluster, folder, groups)
    if checkpoints := RunDir(job.run_dir).checkpoints():
        yield "saved", f"step {checkpoints[-1].step}"
    yield "deadline", f"{job.deadline:%Y-%m-%d %H:%M} UTC"
    for role, group in groups.by_role.items():
        size = group.size()
        machines = "".join(f", {name} ({state})" for name, state in size.machines.items())
        yield f"{role}s", f"{size.wanted} wanted, {len(size.machines)} up{machines}"
        if not size.full and (failure := group.launch_failure(since=job.submitted)):
            yield "problem", f"AWS could not start a {role}: {failure}"
        if install_log := folder.install_log(role):
            tail = "\n".join(install_log.splitlines()[-INSTALL_LOG_LINES:])
            yield "problem", f"a {role} could not install the job:\n{tail}"
    yield from addresses(job)


def _state(cluster: Cluster, folder: JobFolder, groups: Groups) -> str:
    if ending := folder.ending():
        return f"{ending.outcome}: {ending.reason}"
    if not groups.nodes.size().wanted:
        return "abandoned: the nodes were shut down before the job ended"
    roster = Roster.read(folder.nodes_url)
    if roster.team(cluster.nodes):
        return "training"
    return f"waiting for nodes: {len(roster.live)} of {cluster.nodes} ready"


def stop(cluster: Cluster) -> bool:
    """Let the ranks save, then shut every machine down. False if some node did not save in time."""
    folder = JobFolder.current(cluster)
    groups = Groups(cluster)
    if groups.nodes.size().wanted:
        folder.end("stopped", "`harness cluster stop` was run")
    deadline = time.monotonic() + SAVE_SECONDS + 30
    while (saving := Roster.read(folder.nodes_url).live) and time.monotonic() < deadline:
        time.sleep(1)
    groups.shut_down()
    return not saving
