import multiprocessing
import os
import random

import boto3
import pytest

from harness import storage
from harness.data import prepare
from harness.data.shards import Shards
from harness.errors import UserError
from harness.rundir import RunDir
from tests import tiny
from tests.proxy import Proxy

BODY = random.Random(0).randbytes(300_000)


@pytest.fixture
def proxy(use_endpoint):
    """Ask for it after a bucket, and all requests go through it."""
    with Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        use_endpoint(proxy.endpoint)
        yield proxy


def test_a_file_written_after_a_listing_is_seen(s3):
    storage.write_bytes(f"{s3}/run/a", b"")
    assert storage.names(f"{s3}/run") == ["a"]
    boto3.client("s3").put_object(Bucket=s3.removeprefix("s3://"), Key="run/b/c", Body=b"")
    assert storage.names(f"{s3}/run") == ["a", "b"]


def test_a_download_that_breaks_off_is_never_read_short(s3, proxy):
    storage.write_bytes(f"{s3}/file", BODY)
    proxy.cut_bodies = 2
    assert storage.read_bytes(f"{s3}/file") == BODY
    assert proxy.cut_bodies == 0
    proxy.cut_bodies = 2
    with storage.stream(f"{s3}/file") as file:
        assert file.read() == BODY


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_client_made_before_a_fork_does_not_hang(s3):
    storage.write_bytes(f"{s3}/file", b"parent")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(read, [f"{s3}/file"]).get(60) == b"parent"


def read(url):
    return storage.read_bytes(url)


def test_a_corrupt_shard_is_named(tmp_path, s3):
    run = tiny.train(tmp_path, f"data.shards={s3}/shards", "train.steps=1")
    url = f"{s3}/shards/{Shards(RunDir(run).shards_url).manifest.train[0].file}"
    storage.write_bytes(url, storage.read_bytes(url)[:-1] + b"x")
    with pytest.raises(UserError, match=f"{url} is corrupt"):
        tiny.train(tmp_path, f"data.shards={s3}/shards")


@pytest.mark.parametrize("key", ["data.path", "data.shards", "run.dir"])
def test_a_missing_bucket_is_named(tmp_path, s3, key):
    with pytest.raises(UserError, match="s3://absent/x"):
        tiny.train(tmp_path, f"{key}=s3://absent/x.csv")


@pytest.mark.slow
@pytest.mark.parametrize("key", ["data.path", "data.shards", "run.dir"])
def test_refused_credentials_are_named(tmp_path, minio, monkeypatch, key):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(UserError, match=f"Access to {minio}/x.* was refused"):
        tiny.train(tmp_path, f"{key}={minio}/x.csv")


@pytest.mark.slow
def test_a_run_outlasts_30_seconds_of_silence_in_a_download_and_an_upload(
    tmp_path, minio, proxy, monkeypatch
):
    monkeypatch.setattr(prepare, "SHARD_CHARACTERS", 500)
    outages = [(b"GET ", b"/train-00007"), (b"PUT ", b"optimizer.safetensors")]

    def on_request(data):
        if outages and data.startswith(outages[0][0]) and outages[0][1] in data[:300]:
            outages.pop(0)
            proxy.go_silent(30)

    proxy.on_request = on_request
    run = tiny.train(tmp_path, f"run.dir={minio}/run", "train.checkpoint_every=30")
    assert not outages
    assert tiny.same_weights(run, tiny.train(tmp_path))
