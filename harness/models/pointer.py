"""Copying from the condition. T stands for positions, or in a step for hypotheses."""

import torch
from torch import Tensor, nn

from harness.conditioning.base import Condition
from harness.models.layers import zero_linear

_MID_WORD = 5.0
"""Nats against starting to copy in the middle of a word."""


def matches(tokens: Tensor, condition: Condition) -> Tensor:
    """(B, T, S): where the token just read stands in the condition."""
    return (tokens[..., None] == condition.tokens[:, None]) & (condition.tokens[:, None] > 0)


class Agenda(nn.Module):
    """Tells the decoder which of the condition's tokens it has yet to write."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = zero_linear(width + 1, width)

    def forward(self, written: Tensor, condition: Condition) -> Tensor:
        sequence = condition.sequence
        pending = ((condition.tokens[:, None] > 0) & ~written).to(sequence.dtype)
        pending = pending * pending.sum(2, keepdim=True).clamp(min=1).rsqrt()
        return pending @ self.project(torch.cat([sequence, torch.ones_like(sequence[..., :1])], 2))


class Pointer(nn.Module):
    """Shares the probability between the vocabulary (position 0) and the condition's tokens."""

    def __init__(self, width: int, pieces: list[bytes]) -> None:
        super().__init__()
        self.inside_word: Tensor
        self.register_buffer("inside_word", torch.tensor([not p[:1].isspace() for p in pieces]))
        self.key = nn.Parameter(torch.zeros(width, width))
        # How much to favour any copy, a token already written, and the one after the last.
        self.cues = nn.Parameter(torch.zeros(3, width))
        self.habits = nn.Parameter(torch.tensor([-4.0, 0.0, 3.0]))

    def forward(
        self, hidden: Tensor, read: Tensor, written: Tensor, condition: Condition
    ) -> Tensor:
        """(B, T, S) log shares."""
        copyable = condition.tokens[:, None] > 0
        follows = read.roll(1, 2) & copyable
        # These small products change shape at every step, and only fp32 needs no new kernel then.
        with torch.autocast(hidden.device.type, enabled=False):
            keys = condition.sequence.float() @ (self.key.float() * hidden.shape[-1] ** -0.5)
            keys = torch.cat([keys, self.cues.float().expand(len(keys), -1, -1)], 1)
            scores, cues = (hidden.float() @ keys.mT).split([read.shape[2], 3], 2)
        to_copy, to_repeat, to_continue = (cues + self.habits).split(1, 2)
        scores = scores + to_copy * copyable + to_repeat * written + to_continue * follows
        scores = scores - _MID_WORD * (
            self.inside_word[condition.tokens][:, None] & copyable & ~follows
        )
        closed = ~copyable
        closed[..., 0] = False
        return scores.masked_fill(closed, -torch.inf).log_softmax(2)


def mix_nats(nats: Tensor, shares: Tensor, targets: Tensor, condition: Condition) -> Tensor:
    copied = shares.masked_fill(~matches(targets, condition), -torch.inf)
    return -torch.cat([shares[..., :1] - nats[..., None], copied[..., 1:]], 2).logsumexp(2)


def mix_log_probs(log_probs: Tensor, shares: Tensor, condition: Condition) -> Tensor:
    tokens = condition.tokens[:, None].expand_as(shares)
    copied = shares.exp() * (tokens > 0)
    log_probs = log_probs + shares[..., :1]
    # A token may stand at several positions, and each adds to it.
    same = condition.tokens[:, :, None] == condition.tokens[:, None]
    gained = (copied @ same.float()).clamp(min=1e-37).log()
    before = log_probs.gather(2, tokens)
    lift = (torch.logaddexp(before, gained) - before) / same.sum(2)[:, None]
    return log_probs.scatter_add(2, tokens, lift)
