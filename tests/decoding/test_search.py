"""The engine on a three-letter language, where every text can be listed."""

import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from harness.config import DecodeConfig
from harness.decoding import engine, rules
from harness.decoding.hypotheses import Hypotheses
from harness.decoding.sampling import sample
from harness.decoding.state import State
from harness.decoding.words import WordRules

SIZE, LONGEST = 4, 4
ANYTHING = SimpleNamespace(
    forced=[],
    first_state=0,
    least_tokens=0,
    moves=torch.zeros(1, SIZE).long(),
    bias=torch.zeros(1, SIZE),
)


class Table:
    """Gives each text so far its own random distribution, and ends it at `LONGEST` tokens."""

    device = torch.device("cpu")

    def __init__(self, seed):
        generator = torch.Generator().manual_seed(seed)
        logits = 2 * torch.randn(SIZE ** (LONGEST + 1), SIZE, generator=generator)
        logits[SIZE ** (LONGEST - 1) :, 1:] = -50
        self.log_probs = logits.log_softmax(1)

    def start(self, conditions, copies):
        return State(copies, own={"code": torch.zeros(len(conditions) * copies).long()})

    def step(self, tokens, state):
        state.own["code"] = state.own["code"] * SIZE + tokens.flatten()
        return self.log_probs[state.own["code"]].view(*tokens.shape, -1)

    def total(self, text):
        codes = itertools.accumulate(text, lambda code, token: code * SIZE + token, initial=0)
        return sum(self.log_probs[c, t].item() for c, t in zip(codes, [*text, 0], strict=True))


def search(model, n, **settings):
    config = DecodeConfig(strategy="beam", max_tokens=LONGEST + 1, **settings)
    texts = Hypotheses(model, [{}], config.beam, ANYTHING, WordRules(None, [], []), config)
    return engine.beam_search(texts, n, config)


@pytest.mark.parametrize("length_penalty", [0, 1])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_beam_equals_exhaustive_search(seed, length_penalty):
    model = Table(seed)
    every = [t for n in range(1, LONGEST + 1) for t in itertools.product(range(1, SIZE), repeat=n)]
    every.sort(key=lambda text: -model.total(text) / (len(text) + 1) ** length_penalty)
    found = search(model, 5, beam=len(every), length_penalty=length_penalty)
    assert [tuple(text.tokens) for text in found] == every[:5]
    assert [text.log_prob for text in found] == pytest.approx(
        list(map(model.total, every[:5])), abs=1e-4
    )


def test_diverse_beams_keep_more_parents():
    candidates = torch.tensor([[[-1.0, -1.1, -1.2], [-2.0, -9.0, -9.0]]])
    assert engine._best(candidates, 0)[1].tolist() == [[0, 0]]
    assert engine._best(candidates, 2)[1].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"top_p": 1}, [0.1, 0.4, 0.2, 0.3]),
        ({"top_p": 0.75}, [0, 0.4, 0.2, 0.3]),
        ({"top_p": 1, "top_k": 2}, [0, 0.4, 0, 0.3]),
        ({"top_p": 1, "min_p": 0.4}, [0, 0.4, 0.2, 0.3]),
        ({"top_p": 1, "temperature": 0.5}, [0.01, 0.16, 0.04, 0.09]),
    ],
)
def test_sampling_draws_from_the_right_distribution(settings, weights):
    scores = torch.tensor([0.1, 0.4, 0.2, 0.3]).log().expand(20_000, -1)
    streams = np.random.default_rng(0).integers(0, 2**63, len(scores)).astype(np.uint64)
    drawn = Counter(sample(scores, streams, 0, DecodeConfig(**settings)).tolist())
    shares = [drawn[token] / len(scores) for token in range(4)]
    assert shares == pytest.approx(np.array(weights) / sum(weights), abs=0.012)


def test_guidance_favours_the_condition_but_not_the_implausible_or_the_end():
    given = torch.tensor([[[0.2, 0.4, 0.399, 0.001]]]).log()
    without = torch.tensor([[[0.01, 0.2, 0.79, 1e-9]]]).log()
    end, favoured, generic, rare = (
        rules.guide(given.clone(), given - without, torch.zeros(1, 1, 1).long(), 3)
        .exp()[0, 0]
        .tolist()
    )
    assert (rare, end + favoured + generic) == pytest.approx((0, 1))
    assert 0.1 < end < 0.2  # Though the condition makes it twenty times as likely.
    assert favoured > 10 * generic
