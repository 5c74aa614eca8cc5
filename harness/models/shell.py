"""The part that all neural families share: embeddings, conditions, head, loss and feedback."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from harness.conditioning import Conditioner
from harness.conditioning.base import Condition, Features
from harness.config import DataConfig, ModelConfig
from harness.data.rows import Conditions
from harness.data.tokenizer import END
from harness.data.vocabulary import Vocabulary
from harness.decoding.replay import Replay
from harness.decoding.state import State
from harness.hardware import send
from harness.models import family, pointer
from harness.models.base import LIKELIHOOD, Batch, Decoder, Model, Objective
from harness.models.head import Head
from harness.models.layers import Dropout, zero_linear

_HASH_FACTOR, _HASH_MODULUS = 1_000_003, 2**31 - 1
_RECENT = 32
_TOPIC_GAIN = 0.2  # At 1, the optimizer's noise reaches the logits.


def build_model(config: ModelConfig, data: DataConfig, vocabulary: Vocabulary) -> Model:
    return getattr(family(config.family), "Model", LanguageModel)(config, data, vocabulary)


class HashedEmbedding(nn.Embedding):
    """One vector for the last few tokens together: memory that costs no arithmetic."""

    def __init__(self, rows: int, width: int, orders: list[int]) -> None:
        super().__init__(rows, width, _weight=torch.zeros(rows, width))
        self.orders = orders

    def rows(self, recent: Tensor) -> Tensor:
        """(orders, …), from (…, span): the last tokens, newest last."""
        code, codes = recent[..., -1], []
        for order in range(2, max(self.orders) + 1):
            code = (code * _HASH_FACTOR + recent[..., -order] + 1) % _HASH_MODULUS
            if order in self.orders:
                codes.append(code * _HASH_FACTOR % _HASH_MODULUS % self.num_embeddings)
        return torch.stack(codes)

    def forward(self, recent: Tensor) -> Tensor:
        vectors = super().forward(self.rows(recent))
        # Both copy the gradient. Ranks scale a sparse one in place, so it must not be shared.
        return vectors.sum(0) if len(vectors) > 1 else vectors[0]


class LanguageModel(Model):
    def __init__(self, config: ModelConfig, data: DataConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        width = config.width
        self.embedding = nn.Embedding(vocabulary.tokenizer.size, width)
        self.hashed = None
        if config.hashed_rows:
            self.hashed = HashedEmbedding(config.hashed_rows, width, config.hashed_orders)
        self.span = max(config.hashed_orders) if self.hashed else 1
        self.conditioner = Conditioner(vocabulary, config, data)
        self.dropout = Dropout(config.dropout)
        self.decoder: Decoder = family(config.family).Decoder(config)
        self.topic = zero_linear(width, width) if config.topic_bias else None
        self.head = Head(self.embedding, config.tie_embeddings, config.common_tokens)
        copyable = {"text", "keywords"} & {c.kind for c in vocabulary.schema.columns.values()}
        self.agenda = None
        self.pointer = None
        if config.pointer and copyable:
            self.pointer = pointer.Pointer(width, vocabulary.tokenizer.pieces)
        if self.pointer and config.agenda:
            self.agenda = pointer.Agenda(width)

    def features(self, conditions: Sequence[Conditions]) -> list[Features]:
        like = self.conditioner.first
        return [
            {
                name: send(t.to(like.dtype) if t.is_floating_point() else t, like.device)
                for name, t in features.items()
            }
            for features in self.conditioner.features(conditions)
        ]

    def forward(self, batch: Batch, objective: Objective = LIKELIHOOD) -> tuple[Tensor, Tensor]:
        """The summed training objective, and the nats (B, T) of the targets."""
        smoothing, feedback = objective.smoothing, objective.feedback
        condition = self._condition(batch.features, len(batch.inputs))
        inputs = self._fed_back(batch.inputs, condition, feedback) if feedback else batch.inputs
        hidden, shares = self._read(inputs, condition)
        nats, uniform = self.head(hidden, batch.targets, smoothing > 0)
        if shares is not None:
            nats = pointer.mix_nats(nats, shares, batch.targets, condition)
        loss = torch.lerp(nats, uniform.float(), smoothing) if smoothing else nats
        if objective.unlikelihood:
            log_probs = self._log_probs(hidden, shares, condition)
            loss = loss + objective.unlikelihood * _unlikelihood(log_probs, batch)
        # Ranks wait for every parameter's gradient, even of a part that this decoder ignores.
        ignored = 0 * (condition.sequence[0, 0, 0] + condition.pooled[0, 0])
        return (loss * batch.counted).sum() + ignored, nats.detach() * batch.counted

    def recompute_layers(self) -> None:
        self.decoder.recompute = True

    def compile_layers(self) -> None:
        self.decoder.compiled = self.decoder.compilable

    def nats(self, batch: Batch) -> Tensor:
        return self(batch)[1]

    def start(self, conditions: Sequence[Conditions], copies: int) -> State:
        condition = self._condition(self.features(conditions), len(conditions))
        state, rows = State(copies), len(conditions) * copies
        state.own["recent"] = condition.tokens.new_full((rows, self.span), END)
        if self.pointer:
            state.shared |= {f"condition.{name}": value for name, value in vars(condition).items()}
            state.own["written"] = condition.mask.new_zeros(rows, condition.mask.shape[1])
        if self.topic:
            state.shared["topic"] = self._topic(condition)
        self.decoder.start(condition, state)
        if self.decoder.replayable and condition.mask.is_cuda:
            state.replay = Replay(self._step)
        return state

    def step(self, tokens: Tensor, state: State) -> Tensor:
        if state.history:
            state.history.advance()
        log_probs = (state.replay or self._step)(tokens, state)
        state.position += 1
        return log_probs

    def _step(self, tokens: Tensor, state: State) -> Tensor:
        recent = state.own["recent"] = torch.cat(
            [state.own["recent"][:, 1:], tokens.reshape(-1, 1)], 1
        )
        x = self._embed(recent.view(*tokens.shape, -1))
        if self.pointer:
            condition = Condition(
                *(state.shared[f"condition.{f}"] for f in Condition.__match_args__)
            )
            read = pointer.matches(tokens, condition)
            written = state.own["written"].view_as(read).logical_or_(read)
        if self.agenda:
            x = x + self.agenda(written, condition)
        hidden = self.decoder.step(x, state)
        hidden = hidden + state.shared["topic"] if self.topic else hidden
        if not self.pointer:
            return self.head(hidden)
        shares = self.pointer(hidden, read, written, condition)
        state.uncopied = self.head(hidden)
        return pointer.mix_log_probs(state.uncopied, shares, condition)

    def _condition(self, features: list[Features], rows: int) -> Condition:
        condition = self.conditioner(features, self.embedding, rows)
        return replace(
            condition, sequence=_lower(condition.sequence), pooled=_lower(condition.pooled)
        )

    def _topic(self, condition: Condition) -> Tensor:
        assert self.topic
        return self.topic(condition.pooled[:, None] * _TOPIC_GAIN)

    def _embed(self, recent: Tensor) -> Tensor:
        x = self.embedding(recent[..., -1])
        return _lower(x + self.hashed(recent) if self.hashed else x)

    def _read(self, inputs: Tensor, condition: Condition) -> tuple[Tensor, Tensor | None]:
        """Hidden states (B, T, D), and the pointer's shares."""
        x = self._embed(F.pad(inputs, (self.span - 1, 0), value=END).unfold(1, self.span, 1))
        if self.pointer:
            read = pointer.matches(inputs, condition)
            written = read.cumsum(1) > 0
        if self.agenda:
            x = x + self.agenda(written, condition)
        hidden = _lower(self.decoder(self.dropout(x), condition))
        hidden = hidden + self._topic(condition) if self.topic else hidden
        return hidden, self.pointer(hidden, read, written, condition) if self.pointer else None

    def _log_probs(self, hidden: Tensor, shares: Tensor | None, condition: Condition) -> Tensor:
        log_probs = self.head(hidden)
        return log_probs if shares is None else pointer.mix_log_probs(log_probs, shares, condition)

    def _fed_back(self, inputs: Tensor, condition: Condition, share: float) -> Tensor:
        """Inputs in which some tokens are the model's own samples, all drawn in one pass."""
        # Autocast would cache these casts without their gradients, and reuse them afterwards.
        with torch.no_grad():
            log_probs = self._log_probs(*self._read(inputs, condition), condition)
            cumulative = log_probs.exp_().cumsum_(2)
            points = torch.rand_like(cumulative[..., -1:]) * cumulative[..., -1:]
            own = torch.searchsorted(cumulative, points)[:, :-1, 0]
        torch.clear_autocast_cache()
        replaced = torch.rand(own.shape, device=own.device) < share
        return torch.cat([inputs[:, :1], torch.where(replaced, own, inputs[:, 1:])], 1)


def _unlikelihood(log_probs: Tensor, batch: Batch) -> Tensor:
    """(B, T): the cost of the probability given to recent tokens other than the target."""
    recent = F.pad(batch.inputs, (_RECENT - 1, 0), value=END).unfold(1, _RECENT, 1).sort(2).values
    wrong = (recent != batch.targets[..., None]) & (recent != END)
    wrong[..., 1:] &= recent[..., 1:] != recent[..., :-1]
    return -((1 - log_probs.gather(2, recent).exp()).clamp(min=1e-5).log() * wrong).sum(2)


def _lower(x: Tensor) -> Tensor:
    """In the autocast precision, so that the residual stream is too."""
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x
