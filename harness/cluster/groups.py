"""The cluster's Auto Scaling groups: what starts and ends the bill."""

import logging
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any

from harness.cluster import aws
from harness.cluster.settings import Cluster

log = logging.getLogger(__name__)

POSTPONE_EVERY_SECONDS = 60


@dataclass(frozen=True)
class GroupSize:
    wanted: int
    machines: dict[str, str]  # instance id to lifecycle state

    @property
    def empty(self) -> bool:
        return not self.wanted and not self.machines

    @property
    def full(self) -> bool:
        return 0 < self.wanted <= len(self.machines)


class Group:
    def __init__(self, name: str, idle_minutes: float) -> None:
        self.name = name
        self._idle = timedelta(minutes=idle_minutes)
        self._client = aws.client("autoscaling")

    def start(self, machines: int) -> None:
        # In this order, no machine ever runs without a shutdown on AWS's own calendar.
        self.postpone_shutdown()
        self._resize(machines)

    def shut_down(self) -> None:
        self._resize(0)

    def postpone_shutdown(self) -> None:
        """Move the dead man's switch: unless it is moved again, AWS empties the group."""
        self._client.put_scheduled_update_group_action(
            AutoScalingGroupName=self.name,
            ScheduledActionName=f"{self.name}-idle",
            StartTime=datetime.now(UTC).replace(microsecond=0) + self._idle,
            DesiredCapacity=0,
        )

    def size(self) -> GroupSize:
        pages = self._pages("describe_auto_scaling_groups", AutoScalingGroupNames=[self.name])
        groups = list(pages.search("AutoScalingGroups"))
        return GroupSize(
            wanted=sum(group["DesiredCapacity"] for group in groups),
            machines={
                machine["InstanceId"]: machine["LifecycleState"]
                for group in groups
                for machine in group["Instances"]
            },
        )

    def launch_failure(self, since: datetime) -> str | None:
        """AWS's newest reason, such as a quota or no spot capacity, for not starting a machine."""
        pages = self._pages("describe_scaling_activities", AutoScalingGroupName=self.name)
        failures = [
            activity
            for activity in pages.search("Activities")
            if activity["StartTime"] >= since and activity["StatusCode"] in ("Failed", "Cancelled")
        ]
        newest = max(failures, key=itemgetter("StartTime"), default=None)
        return newest and newest.get("StatusMessage", newest["StatusCode"])

    def _pages(self, operation: str, **arguments: Any) -> Any:
        # A page may be short even when more follows.
        return self._client.get_paginator(operation).paginate(**arguments)

    def _resize(self, machines: int) -> None:
        self._client.set_desired_capacity(AutoScalingGroupName=self.name, DesiredCapacity=machines)


class Groups:
    def __init__(self, cluster: Cluster) -> None:
        self.nodes = Group(cluster.node_group, cluster.idle_minutes)
        self.worker = Group(cluster.worker_group, cluster.idle_minutes)
        self.by_role = {"node": self.nodes, "worker": self.worker}

    def idle(self) -> bool:
        return self.nodes.size().empty and self.worker.size().empty

    def shut_down(self) -> None:
        self.nodes.shut_down()
        self.worker.shut_down()


class ShutdownPostponer:
    """Holds the groups' shutdown off for as long as `keep_running` is called."""

    def __init__(self, groups: list[Group]) -> None:
        self._groups = groups
        self._last = -math.inf

    def keep_running(self) -> None:
        if time.monotonic() - self._last < POSTPONE_EVERY_SECONDS:
            return
        self._last = time.monotonic()
        for group in self._groups:
            try:
                group.postpone_shutdown()
            except aws.AWS_ERRORS as error:
                # There are many more tries before the shutdown; this is no reason to stop a job.
                log.warning("Could not postpone the shutdown of %s: %s", group.name, error)
