"""A text, in the model's own tokens and embeddings."""

from collections.abc import Sequence

from torch import nn

from harness.conditioning.base import Condition, Encoder, Features, pad
from harness.data.cleaning import clean
from harness.data.tokenizer import END


class TextEncoder(Encoder):
    def build(self, width: int) -> None:
        pooling = self.model.text_pooling
        self.rnn = nn.RNN(width, width, batch_first=True) if pooling == "rnn" else None
        self.bag = None
        if pooling == "bag":
            self.bag = nn.Embedding(self.vocabulary.tokenizer.size, width)
            nn.init.zeros_(self.bag.weight)  # A token that no name has used then says nothing.

    def features(self, cells: Sequence[str | None]) -> Features:
        given = [clean(cell, self.data) for cell in cells if cell is not None]
        encoded = iter(self.vocabulary.tokenizer.encode(given))
        return {"tokens": pad([[] if cell is None else next(encoded) for cell in cells])}

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        tokens = features["tokens"]
        sequence, mask = embed(tokens), tokens != END
        if self.rnn:
            sequence, _ = self.rnn(sequence)
        condition = Condition.of_sequence(sequence, mask, tokens)
        if self.bag:
            # The end token's row stands for "a text is given".
            given = self.bag(tokens.new_full((1,), END)) * mask[:, :1]
            count = mask.sum(1, keepdim=True).clamp(min=1)
            condition.pooled = given + (self.bag(tokens) * mask[..., None]).sum(1) * count.rsqrt()
        return condition
