"""Rules that change the next token's scores (B, K, V), given the tokens so far (B, K, T)."""

import math

import torch
from torch import Tensor

from harness.config import DecodeConfig
from harness.data.tokenizer import END
from harness.decoding.words import DISCOURAGED

_PLAUSIBLE = 0.02
"""Guidance chooses among tokens at least this likely, relative to the likeliest."""


def guide(scores: Tensor, contrast: Tensor, tokens: Tensor, strength: float) -> Tensor:
    """Favour the tokens that the condition makes likelier, by `contrast`, until they are used.

    The end keeps its probability, or texts would be as long as guidance likes and not as people's.
    """
    ending = scores[..., END].clamp(max=-1e-6)
    scores[..., END] = -torch.inf
    implausible = scores < scores.amax(2, keepdim=True) + math.log(_PLAUSIBLE)
    contrast.scatter_(2, tokens, contrast.gather(2, tokens).clamp(max=0))
    pushed = torch.add(scores, contrast, alpha=strength - 1)
    guided = pushed.masked_fill_(implausible, -torch.inf).log_softmax(2)
    guided += (-ending.expm1()).log()[..., None]
    guided[..., END] = ending
    return guided


def discourage_repeats(scores: Tensor, tokens: Tensor, config: DecodeConfig) -> None:
    if config.repetition_penalty != 1 and tokens.shape[2]:
        scores.scatter_(2, tokens, scores.gather(2, tokens) * config.repetition_penalty)
    if (size := config.no_repeat) and tokens.shape[2] >= size:
        windows = tokens.unfold(2, size, 1)
        again = (windows[..., :-1] == windows[:, :, -1:, 1:]).all(3)
        scores.scatter_add_(2, windows[..., -1], again * -DISCOURAGED)
