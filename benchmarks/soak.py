"""Kill a job at random moments, and check that it ends with the weights of an unbroken run.

    python benchmarks/soak.py [--kills 50] [--processes 1] [key=value ...]

It saves at every step, so that many of the kills fall inside a save.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time

from harness import storage
from harness.rundir import WEIGHTS, RunDir

SMALL = ["model.width=32", "model.feed_forward=64", "model.hashed_rows=4096", "model.dropout=0.1"]
SMALL += ["train.batch_tokens=256", "train.valid_tokens=64", "train.precision=fp32"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--processes", default="1")
    parser.add_argument("settings", nargs="*")
    args = parser.parse_intermixed_args()
    command = [sys.executable, "-m", "harness", "train", "--processes", args.processes]
    command += ["recipe=transformer", *SMALL, f"train.steps={12 * args.kills}"]
    command += ["evaluate.inline=false", *args.settings]
    chance = random.Random(0)

    with tempfile.TemporaryDirectory() as folder:
        whole, broken = RunDir(f"{folder}/whole"), RunDir(f"{folder}/broken")
        subprocess.run([*command, f"run.dir={whole.url}"], check=True, stderr=subprocess.DEVNULL)
        command += [f"run.dir={broken.url}", "train.checkpoint_every=1"]

        def saves() -> list[str]:
            return storage.names(broken.path("checkpoints"))

        resumes = in_a_save = 0
        for _ in range(args.kills):
            before = set(saves())
            job = subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True)
            while job.poll() is None and before.issuperset(saves()):
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.2))
            if job.poll() is not None:
                sys.exit(f"The job ended by itself: {job.communicate()[1].decode()}")
            os.killpg(job.pid, signal.SIGKILL)
            resumes += b"Resuming" in job.communicate()[1]
            in_a_save += len(saves()) > len(broken.checkpoints())
        resumes += b"Resuming" in subprocess.run(command, check=True, capture_output=True).stderr

        first, second = (
            run.read_tensors(run.checkpoints()[-1], WEIGHTS) for run in (whole, broken)
        )
        same = all(first[name].equal(second[name]) for name in first)
    print(f"{args.kills} kills, {in_a_save} inside a save, {resumes} resumes; same weights: {same}")
    sys.exit(not same)


if __name__ == "__main__":
    main()
