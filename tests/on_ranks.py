"""One rank of `tiny.train_on_ranks`."""

import sys

import torch.distributed as dist

from harness.recipe import load_recipe
from harness.training.start import train

if __name__ == "__main__":
    dist.init_process_group("gloo")
    for job in sys.argv[1:]:
        print("Training", job.split("\n")[2:], file=sys.stderr)
        train(load_recipe(job.split("\n")))
    dist.destroy_process_group()
