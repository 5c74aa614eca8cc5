"""The machines' logs in CloudWatch: one stream for each job and machine."""

import logging
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from watchtower import CloudWatchLogHandler

from harness.cluster import aws
from harness.cluster.settings import Cluster

POLL_SECONDS = 5
# A line can become searchable after newer ones from another machine, so each poll looks back.
LATE_MILLISECONDS = 120_000


def cloudwatch_handler(cluster: Cluster, job_id: str, machine: str) -> logging.Handler:
    return CloudWatchLogHandler(
        log_group_name=cluster.log_group,
        log_stream_name=f"{job_id}/{machine}",
        boto3_client=aws.client("logs"),
        create_log_group=False,
        send_interval=POLL_SECONDS,
    )


def read_lines(
    cluster: Cluster, job_id: str, more_to_come: Callable[[], bool] = lambda: False
) -> Iterator[str]:
    paginator = aws.client("logs").get_paginator("filter_log_events")
    printed: dict[str, int] = {}  # event id to timestamp
    start = 0
    while True:
        last_poll = not more_to_come()
        pages = paginator.paginate(
            logGroupName=cluster.log_group, logStreamNamePrefix=f"{job_id}/", startTime=start
        )
        for event in pages.search("events[]"):
            if event["eventId"] not in printed:
                printed[event["eventId"]] = event["timestamp"]
                moment = datetime.fromtimestamp(event["timestamp"] / 1000, UTC)
                machine = event["logStreamName"].removeprefix(f"{job_id}/")
                yield f"{moment:%H:%M:%S} {machine} {event['message']}"
        if last_poll:
            return
        start = max(start, max(printed.values(), default=0) - LATE_MILLISECONDS)
        printed = {event: moment for event, moment in printed.items() if moment >= start}
        time.sleep(POLL_SECONDS)
