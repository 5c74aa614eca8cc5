"""How long the worker takes to score a checkpoint: python benchmarks/evaluation.py RUN"""

import statistics
import sys
import time

from harness import bundle, hardware
from harness.data.shards import Shards
from harness.evaluation.scoring import Scorer
from harness.rundir import RunDir

REPEATS = 3


def main(run: str) -> None:
    hardware.keep_freed_memory()
    writer = bundle.load(run)
    started = time.perf_counter()
    scorer = Scorer(writer, Shards(RunDir(run).shards_url))
    print(f"Pool and judges, once: {time.perf_counter() - started:.1f} s")
    seconds = [scorer.score(writer)[0].seconds for _ in range(REPEATS)]
    print(
        f"A checkpoint on {hardware.cores()} cores: {statistics.median(seconds):.1f} s "
        f"({min(seconds):.1f} to {max(seconds):.1f})"
    )


if __name__ == "__main__":
    main(sys.argv[1])
