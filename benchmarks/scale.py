"""Memory and time on a table and on ten times it, and the wait for data on a slow S3.

python -m benchmarks.scale TRAIN.csv VALID.csv
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3

from harness import storage
from harness.rundir import RunDir
from harness.training.launch import free_port
from tests.conftest import server
from tests.proxy import Proxy


def measure(*arguments: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "harness", *arguments, "recipe=transformer"]
    job = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main(train: str, valid: str, folder: Path) -> None:
    del os.environ["OMP_NUM_THREADS"], os.environ["OMP_WAIT_POLICY"]  # The tests' own limits.
    with storage.stream(train) as file:
        header, rows = file.readline(), file.read()
    for times in (1, 10):
        with gzip.open(table := folder / f"{times}.csv.gz", "wb", 1) as file:
            file.writelines([header, *[rows] * times])
        shards = f"data.shards={folder}/shards{times}"
        seconds, preparing = measure("prepare", f"data.path={table}", f"data.valid={valid}", shards)
        run = [shards, f"run.dir={folder}/run{times}", "evaluate.inline=false"]
        _, training = measure("train", *run, "train.steps=300")
        print(
            f"{times * len(rows) / 1e6:.0f} MB: prepared in {seconds:.1f} s "
            f"and {preparing:.0f} MB; 300 steps in {training:.0f} MB"
        )

    port = free_port()
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with server(moto, port) as endpoint, Proxy(endpoint) as proxy:
        os.environ["AWS_ENDPOINT_URL"] = proxy.endpoint
        s3 = boto3.client("s3")
        s3.create_bucket(Bucket="slow")
        for file in (folder / "shards1").iterdir():
            s3.upload_file(str(file), "slow", file.name)
        proxy.on_request = lambda data: data.startswith((b"GET ", b"HEAD ")) and time.sleep(0.05)
        run = ["data.shards=s3://slow", f"run.dir={folder}/slow", "evaluate.inline=false"]
        measure("train", *run, "train.steps=700")
    metrics = RunDir(f"{folder}/slow").metrics()
    steps = [
        row["step"] - before["step"]
        for before, row in zip([{"step": 0}, *metrics], metrics, strict=False)
    ]
    spans = [count / row["tokens_per_second"] for count, row in zip(steps, metrics, strict=True)]
    waited = sum(span * row["data_wait"] for span, row in zip(spans, metrics, strict=True))
    print(f"With 50 ms more a request, training waited {waited / sum(spans):.2%} of its time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))
