"""The texts being written. B is examples, K hypotheses of each, and V the vocabulary."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from harness.config import DecodeConfig
from harness.data.rows import Conditions
from harness.data.tokenizer import END
from harness.decoding import rules
from harness.decoding.spelling import Spelling
from harness.decoding.state import Stepper
from harness.decoding.words import WordRules


class Decoded(NamedTuple):
    tokens: list[int]
    """Without the end-of-text token."""
    log_prob: float
    """Under the model, before any rule or temperature. It includes the end, if it was written."""


class Hypotheses:
    watch: Callable[[list[int]], None] | None = None
    """Is given the first example's leading text after each step."""

    def __init__(
        self,
        model: Stepper,
        conditions: Sequence[Conditions],
        copies: int,
        spelling: Spelling,
        words: WordRules,
        config: DecodeConfig,
    ) -> None:
        self._model, self._words, self._config, device = model, words, config, model.device
        self._moves, self._bias = spelling.moves.to(device), spelling.bias.to(device)
        self.limit = max(config.max_tokens, spelling.least_tokens + words.least_tokens)
        # Under guidance each text is read twice in one batch: with its condition, and without.
        self._guided = config.guidance != 1 and bool(conditions[0])
        blanks: list[Conditions] = [dict.fromkeys(row) for row in conditions if self._guided]
        self._state = model.start([*conditions, *blanks], copies)
        shape = (len(conditions), copies)
        self.examples = list(range(len(conditions)))
        """Where each remaining example stood in the input."""
        self.tokens = torch.full((*shape, 1), END, device=device)
        self.log_prob = torch.zeros(shape, device=device)
        self._spelled = torch.full(shape, spelling.first_state, device=device)
        self._matched = torch.zeros(*shape, words.count, dtype=torch.long)
        for token in spelling.forced:
            self._step()
            self.log_prob += self._next[..., token]
            self._append(torch.full(shape, token, device=device))

    def _step(self) -> None:
        last = self.tokens[..., -1]
        log_probs = self._model.step(last.repeat(2, 1) if self._guided else last, self._state)
        self._next = log_probs[: len(last)]
        # Guiding towards what is copied would repeat a name for ever.
        self._to_contrast = log_probs if self._state.uncopied is None else self._state.uncopied

    def _append(self, tokens: Tensor) -> None:
        self.tokens = torch.cat([self.tokens, tokens[..., None]], 2)
        if self._words.count:
            self._matched = self._words.advance(self._matched, tokens)

    def scores(self, step: int) -> Tensor:
        """(B, K, V): the model's log probabilities under the rules."""
        self._step()
        scores = self._bias.index_select(0, self._spelled.flatten()).view_as(self._next)
        scores += self._next
        if step < self._config.min_tokens:
            scores[..., END] = -torch.inf
        rules.discourage_repeats(scores, self.tokens[..., 1:], self._config)
        if self._words.count:
            scores += self._words.bias(self._matched, step, self.limit - step).to(scores.device)
        if self._guided:
            given, without = self._to_contrast.chunk(2)
            return rules.guide(scores, given - without, self.tokens, self._config.guidance)
        return scores

    def text(self, example: int, copy: int, *, ends: bool) -> Decoded:
        log_prob = self.log_prob[example, copy] + (self._next[example, copy, END] if ends else 0)
        return Decoded(self.tokens[example, copy, 1:].tolist(), float(log_prob))

    def extend(self, tokens: Tensor, parents: Tensor | None, keep: list[int]) -> None:
        """Add tokens (B, K) to the hypotheses `parents`, and go on with the examples `keep`."""
        count, copies = tokens.shape
        rows = torch.arange(count * copies, device=tokens.device).view(count, copies)
        if parents is not None:
            rows = rows[:, :1] + parents
        kept = None
        if len(keep) < count:
            kept = torch.tensor(keep, device=tokens.device)
            rows, tokens = rows[kept], tokens[kept]
            self.examples = [self.examples[i] for i in keep]
        if parents is not None or kept is not None:
            self._state.select(
                self._with_blanks(rows.flatten(), count * copies),
                None if kept is None else self._with_blanks(kept, count),
            )
            self.log_prob, self._spelled = self.log_prob.take(rows), self._spelled.take(rows)
            self.tokens = self.tokens.flatten(0, 1)[rows]
            self._matched = self._matched.flatten(0, 1)[rows.cpu()]
        self.log_prob = self.log_prob + self._next.flatten(0, 1)[rows, tokens]
        # A beam wider than the choice holds banned tokens, at a score that never wins.
        self._spelled = self._moves[self._spelled, tokens].clamp_(min=0)
        self._append(tokens)
        if self.watch and self.examples[0] == 0:
            self.watch(self.tokens[0, 0, 1:].tolist())

    def _with_blanks(self, places: Tensor, offset: int) -> Tensor:
        return torch.cat([places, places + offset]) if self._guided else places
