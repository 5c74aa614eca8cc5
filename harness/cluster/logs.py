"""The machines' logs in CloudWatch: one stream for each job and machine."""

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

from harness.cluster import aws
from harness.cluster.settings import Cluster

POLL_SECONDS = 5
# A line can become searchable after newer ones from another machine, so each poll looks back.
LATE_MILLISECONDS = 120_000
# A request may hold 1 MiB, counting 26 bytes a line and up to four a character.
BATCH_LINES, LINE_CHARACTERS = 50, 5000


class CloudWatchHandler(logging.Handler):
    """Sends lines in the background, so that an outage of CloudWatch never holds a job up."""

    def __init__(self, cluster: Cluster, job_id: str, machine: str) -> None:
        super().__init__()
        self._client = aws.client("logs")
        self._stream = {"logGroupName": cluster.log_group, "logStreamName": f"{job_id}/{machine}"}
        self._stream_exists = False
        self._waiting: deque[dict[str, Any]] = deque()
        self._closing = threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        for start in range(0, len(text), LINE_CHARACTERS):
            line = text[start : start + LINE_CHARACTERS]
            self._waiting.append({"timestamp": int(record.created * 1000), "message": line})

    def close(self) -> None:
        self._closing.set()
        self._sender.join()
        super().close()

    def _keep_sending(self) -> None:
        last = False
        while not last:
            last = self._closing.wait(POLL_SECONDS)
            try:
                self._send()
            except aws.AWS_ERRORS as error:
                print(f"Some lines did not reach CloudWatch: {error}", file=sys.stderr)

    def _send(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(BATCH_LINES, len(self._waiting)))]
            if not self._stream_exists:
                with suppress(self._client.exceptions.ResourceAlreadyExistsException):
                    self._client.create_log_stream(**self._stream)
                self._stream_exists = True
            batch.sort(key=itemgetter("timestamp"))
            self._client.put_log_events(**self._stream, logEvents=batch)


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
