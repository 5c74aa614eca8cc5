"""A text, in the model's own tokens and embeddings."""

from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from harness.conditioning.base import Condition, Encoder, Features, pad
from harness.data.cleaning import clean
from harness.data.tokenizer import END


class TextEncoder(Encoder):
    def build(self, width: int) -> None:
        self.rnn = (
            nn.RNN(width, width, batch_first=True) if self.model.text_pooling == "rnn" else None
        )

        # Added to the input unchanged, it would read as if those words had just been written.
        self.project = nn.Linear(width, width, bias=False)

    def features(self, cells: Sequence[str | None]) -> Features:
        given = [clean(cell, self.data) for cell in cells if cell is not None]
        encoded = iter(self.vocabulary.tokenizer.encode(given))
        return {"tokens": pad([[] if cell is None else next(encoded) for cell in cells])}

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        tokens = features["tokens"]
        sequence = embed(tokens)
        if self.rnn:
            sequence, _ = self.rnn(sequence)
        condition = Condition.of_sequence(sequence, tokens != END, tokens)
        return replace(condition, pooled=self.project(condition.pooled))
