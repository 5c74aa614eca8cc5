"""What infra/node/boot.sh starts: `python -m harness.cluster.node node|worker`."""

import logging
import sys

import click

from harness.cluster.agent import Agent
from harness.cluster.job import JobFolder
from harness.cluster.logs import CloudWatchHandler
from harness.cluster.roster import Node
from harness.cluster.settings import find_cluster
from harness.cluster.worker import Worker
from harness.training.interruption import stop_requests

log = logging.getLogger("harness")


@click.command()
@click.argument("role", type=click.Choice(["node", "worker"]))
@click.option("--cluster", "cluster_name", required=True)
@click.option("--job", "job_id", required=True)
@click.option("--name", required=True, help="This machine's instance id.")
@click.option("--address", required=True, help="Where the other nodes reach this one.")
@click.option("--spot-url", help="The metadata service to poll for a spot notice.")
@click.option("--poll-seconds", default=5.0, show_default=True)
def main(
    role: str,
    cluster_name: str,
    job_id: str,
    name: str,
    address: str,
    spot_url: str | None,
    poll_seconds: float,
) -> None:
    """Do this machine's part of a job, in the working folder."""
    cluster = find_cluster(cluster_name)
    folder = JobFolder(cluster, job_id)
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.addHandler(CloudWatchHandler(cluster, job_id, f"{role}-{name}"))
    try:
        with stop_requests(spot_url) as must_leave:
            if role == "worker":
                Worker(cluster, folder, must_leave.is_set, poll_seconds).run()
            else:
                node = Node(name=name, address=address)
                Agent(cluster, folder, node, must_leave.is_set, poll_seconds).run()
    except Exception:
        log.exception("The agent failed. systemd starts it again.")
        sys.exit(1)


if __name__ == "__main__":
    main()
