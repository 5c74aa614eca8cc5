import logging

import pytest
from botocore.stub import Stubber

from harness.cluster import aws, logs


@pytest.fixture
def cloudwatch(cluster, monkeypatch):
    client = aws.client("logs")
    client.create_log_group(logGroupName=cluster.log_group)
    monkeypatch.setattr(aws, "client", lambda service: client)
    return client


def write(cluster, *lines):
    handler = logs.CloudWatchHandler(cluster, "job", "node-a")
    for line in lines:
        handler.handle(logging.makeLogRecord({"msg": line}))
    handler.close()


def messages(cluster):
    return [line.split(" ", 2)[2] for line in logs.read_lines(cluster, "job")]


def test_a_flood_arrives_whole_in_requests_that_cloudwatch_accepts(cluster, cloudwatch):
    sizes = []
    cloudwatch.meta.events.register(
        "provide-client-params.*.PutLogEvents",
        lambda params, **_: sizes.append(
            sum(len(event["message"].encode()) + 26 for event in params["logEvents"])
        ),
    )
    flood = "🍕" * 300_000
    write(cluster, flood, "")
    assert "".join(messages(cluster)) == flood
    assert max(sizes) <= 2**20 < sum(sizes)


def test_a_restarted_agent_continues_its_stream(cluster, cloudwatch):
    write(cluster, "before")
    write(cluster, "after")
    assert messages(cluster) == ["before", "after"]


def test_a_refusal_is_reported_and_not_raised(cluster, cloudwatch, capsys):
    cloudwatch.delete_log_group(logGroupName=cluster.log_group)
    write(cluster, "lost")
    assert "did not reach CloudWatch" in capsys.readouterr().err


def test_following_reads_past_an_empty_page_and_prints_late_lines_once(
    cluster, cloudwatch, monkeypatch
):
    monkeypatch.setattr(logs, "POLL_SECONDS", 0)
    first = {"eventId": "1", "logStreamName": "job/a", "timestamp": 500_000, "message": "first"}
    late = {"eventId": "2", "logStreamName": "job/b", "timestamp": 490_000, "message": "late"}
    # moto neither filters by a stream's prefix nor gives empty pages.
    this_job = {"logGroupName": cluster.log_group, "logStreamNamePrefix": "job/"}
    with Stubber(cloudwatch) as stub:
        for asked, answer in [
            ({"startTime": 0}, {"events": [], "nextToken": "more"}),
            ({"startTime": 0, "nextToken": "more"}, {"events": [first]}),
            ({"startTime": 500_000 - logs.LATE_MILLISECONDS}, {"events": [late, first]}),
        ]:
            stub.add_response("filter_log_events", answer, this_job | asked)
        lines = list(logs.read_lines(cluster, "job", more_to_come=iter([True, False]).__next__))
    assert lines == ["00:08:20 a first", "00:08:10 b late"]
