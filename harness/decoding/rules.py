"""Rules that change the next token's scores (B, K, V), given the tokens so far (B, K, T)."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from harness.config import DecodeConfig
from harness.data.tokenizer import END
from harness.decoding.words import DISCOURAGED

_PLAUSIBLE = 0.02
"""Guidance chooses among tokens at least this likely, relative to the likeliest."""
_TERSENESS = 0.3
"""Emphatic texts end sooner. To make up for it, the end's odds fall by guidance to this power."""


def guide(scores: Tensor, contrast: Tensor, tokens: Tensor, strength: float) -> Tensor:
    """Favour the tokens that the condition makes likelier, by `contrast`, until they are used.

    The end is not guided, or texts would be as long as guidance likes and not as people's.
    """
    ending = scores[..., END].clamp(max=-1e-6)
    odds = ending - (-ending.expm1()).log() - _TERSENESS * math.log(max(strength, 1))
    scores[..., END] = -torch.inf
    implausible = scores < scores.amax(2, keepdim=True) + math.log(_PLAUSIBLE)
    contrast.scatter_(2, tokens, contrast.gather(2, tokens).clamp(max=0))
    pushed = torch.add(scores, contrast, alpha=strength - 1)
    guided = pushed.masked_fill_(implausible, -torch.inf).log_softmax(2)
    guided += F.logsigmoid(-odds)[..., None]
    guided[..., END] = F.logsigmoid(odds)
    return guided


def discourage_repeats(scores: Tensor, tokens: Tensor, config: DecodeConfig) -> None:
    if config.repetition_penalty != 1 and tokens.shape[2]:
        scores.scatter_(2, tokens, scores.gather(2, tokens) * config.repetition_penalty)
    if (size := config.no_repeat) and tokens.shape[2] >= size:
        windows = tokens.unfold(2, size, 1)
        again = (windows[..., :-1] == windows[:, :, -1:, 1:]).all(3)
        scores.scatter_add_(2, windows[..., -1], again * -DISCOURAGED)
