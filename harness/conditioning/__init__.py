"""One encoder for each kind of column. Together they give any decoder one `Condition`."""

from collections.abc import Sequence

import torch
from torch import nn

from harness.conditioning.base import Condition, Encoder, Features
from harness.conditioning.category import CategoryEncoder
from harness.conditioning.image import ImageEncoder
from harness.conditioning.keywords import KeywordsEncoder
from harness.conditioning.number import NumberEncoder
from harness.conditioning.text import TextEncoder
from harness.config import DataConfig, Kind, ModelConfig
from harness.data.rows import Conditions
from harness.data.vocabulary import Vocabulary

ENCODERS: dict[Kind, type[Encoder]] = {
    "text": TextEncoder,
    "category": CategoryEncoder,
    "number": NumberEncoder,
    "keywords": KeywordsEncoder,
    "image": ImageEncoder,
}


class Conditioner(nn.Module):
    def __init__(self, vocabulary: Vocabulary, model: ModelConfig, data: DataConfig) -> None:
        super().__init__()
        columns = vocabulary.schema.columns
        self.encoders = nn.ModuleList(
            ENCODERS[column.kind](name, vocabulary, model, data) for name, column in columns.items()
        )
        # Position 0 is always there, so attention has somewhere to go when nothing is given.
        self.first = nn.Parameter(torch.zeros(model.width))

    def features(self, rows: Sequence[Conditions]) -> list[Features]:
        encoders: list[Encoder] = list(self.encoders)  # type: ignore[arg-type]
        return [encoder.features([row[encoder.name] for row in rows]) for encoder in encoders]

    def forward(self, features: list[Features], embed: nn.Module, rows: int) -> Condition:
        first = self.first.expand(rows, -1)
        parts = [
            Condition.of_vector(first, torch.ones(rows, dtype=torch.bool, device=first.device))
        ]
        parts += [encoder(f, embed) for encoder, f in zip(self.encoders, features, strict=True)]
        mask = torch.cat([part.mask for part in parts], 1)
        # Move each row's padding to its end, so that positions do not depend on batch mates.
        order = torch.argsort(~mask, dim=1, stable=True)
        sequence = torch.cat([part.sequence.to(first.dtype) for part in parts], 1)
        return Condition(
            sequence=sequence.take_along_dim(order[..., None], 1),
            mask=mask.gather(1, order),
            tokens=torch.cat([part.tokens for part in parts], 1).gather(1, order),
            pooled=torch.stack([part.pooled.to(first.dtype) for part in parts]).sum(0),
        )
