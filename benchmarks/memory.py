"""Count a recipe's parameters, and the bytes that a token keeps for the backward pass, in bf16.

python benchmarks/memory.py recipe=gpu/transformer data.path=TRAIN.csv
"""

import sys
import tempfile

import numpy as np
import torch

from harness.data.batches import Piece
from harness.data.prepare import prepare
from harness.models.shell import build_model
from harness.recipe import load_recipe

TOKENS = 64


def main(settings: list[str]) -> None:
    recipe = load_recipe(settings)
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = prepare(recipe.data, folder).vocabulary
    model = build_model(recipe.model, recipe.data, vocabulary).bfloat16()

    def kept(rows: int) -> int:
        sizes = {}

        def note(tensor: torch.Tensor) -> torch.Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        piece = Piece(np.ones(TOKENS + 1), dict.fromkeys(recipe.data.conditions))
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            model(model.batch([piece] * rows))
        return sum(sizes.values())

    print(f"{sum(p.numel() for p in model.parameters()):,} parameters")
    print(f"{model.multiplied:,} of them in matrix products")
    print(f"{(kept(2) - kept(1)) / TOKENS:,.0f} bytes a token")


if __name__ == "__main__":
    main(sys.argv[1:])
