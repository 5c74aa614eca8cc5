from datetime import timedelta
from unittest.mock import Mock

from botocore.stub import Stubber

from harness import storage
from harness.cluster import aws, control, groups
from harness.cluster.groups import Group, GroupSize


def test_the_newest_refusal_is_found_on_any_page(job_folder, monkeypatch):
    client = aws.client("autoscaling")
    monkeypatch.setattr(aws, "client", lambda service: client)
    submitted = job_folder.job().submitted

    def activity(minutes, status, message):
        return {
            **dict.fromkeys(["ActivityId", "AutoScalingGroupName", "Cause"], "any"),
            "StartTime": submitted + timedelta(minutes=minutes),
            "StatusCode": status,
            "StatusMessage": message,
        }

    pages = [
        {"Activities": [activity(3, "Successful", "started")], "NextToken": "more"},
        {"Activities": [activity(1, "Failed", "no capacity"), activity(2, "Failed", "quota")]},
        {"Activities": [activity(-1, "Failed", "of an earlier job")]},
    ]
    with Stubber(client) as stub:
        for page in pages:
            stub.add_response("describe_scaling_activities", page)
        assert Group("nodes", 30).launch_failure(since=submitted) == "quota"
        assert Group("nodes", 30).launch_failure(since=submitted) is None


def test_status_says_why_the_nodes_never_started(cluster, job_folder, monkeypatch):
    sizes = {"nodes": GroupSize(0, {}), "worker": GroupSize(1, {"i-1": "InService"})}
    monkeypatch.setattr(groups.Group, "size", lambda group: sizes[group.name])
    monkeypatch.setattr(groups.Group, "launch_failure", Mock(return_value="quota"))
    storage.write_bytes(f"{cluster.url}/clusters/textgen/jobs/job/install-node.log", b"No space")

    fields = list(control.status(cluster))

    assert dict(fields)["state"].startswith("abandoned")
    assert [text for label, text in fields if label == "problem"] == [
        "AWS could not start a node: quota",
        "a node could not install the job:\nNo space",
    ]
