"""A grid of image features, from a small CNN or from a frozen pretrained one."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.conditioning.base import Condition, Encoder, Features
from harness.data import images
from harness.data.pretrained import from_pretrained
from harness.errors import UserError
from harness.hardware import best_device

GRID = 2
CHANNELS = (3, 32, 64, 128)
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageEncoder(Encoder):
    def build(self, width: int) -> None:
        self.cnn: nn.Module = nn.Identity()
        if name := self.model.image_backbone:
            # The backbone is no part of the model: it is in no checkpoint and no ZeRO partition.
            self.read = functools.lru_cache(8192)(functools.partial(_pretrained_grid, name))
            channels = _backbone(name).config.hidden_sizes[-1]
            self.absent = torch.zeros(channels, GRID, GRID)
        else:
            self.read = functools.lru_cache(256)(_pixels)
            # Group norm, because batch norm would let batch mates change a row's result.
            stages = [
                nn.Sequential(nn.Conv2d(i, o, 3, 2, 1), nn.GroupNorm(1, o), nn.ReLU())
                for i, o in itertools.pairwise(CHANNELS)
            ]
            self.cnn, channels = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(GRID)), CHANNELS[-1]
            self.absent = torch.zeros(3, self.data.image_size, self.data.image_size)
        self.dropout = nn.Dropout(self.model.dropout)
        self.project = nn.Linear(channels, width)
        self.places = nn.Parameter(torch.zeros(GRID * GRID, width))

    def features(self, cells: Sequence[str | None]) -> Features:
        return {
            "image": torch.stack([self.read(cell) if cell else self.absent for cell in cells]),
            "given": torch.tensor([cell is not None for cell in cells]),
        }

    def forward(self, features: Features, embed: nn.Module) -> Condition:
        grid = self.cnn(features["image"]).flatten(2).transpose(1, 2)  # B, GRID², channels
        sequence = self.project(self.dropout(F.layer_norm(grid, grid.shape[-1:]))) + self.places
        return Condition.of_sequence(sequence, features["given"][:, None].expand(-1, GRID * GRID))


def _pixels(uri: str) -> Tensor:
    mean, deviation = (torch.tensor(v)[:, None, None] for v in (IMAGENET_MEAN, IMAGENET_DEVIATION))
    return (torch.from_numpy(images.pixels(uri)) - mean) / deviation


@functools.cache
def _backbone(name: str) -> Any:
    with torch.random.fork_rng(devices=[]):
        model = from_pretrained("AutoModel", name, "model.image_backbone")
    if not hasattr(model.config, "hidden_sizes"):
        raise UserError(
            f"model.image_backbone={name} is not a CNN. Name one such as microsoft/resnet-50, or "
            "set it to null to train a small one."
        )
    return model.eval().to(best_device())


@torch.no_grad()
def _pretrained_grid(name: str, uri: str) -> Tensor:
    maps = _backbone(name)(_pixels(uri)[None].to(best_device())).last_hidden_state
    return F.adaptive_avg_pool2d(maps[0], GRID).cpu()
