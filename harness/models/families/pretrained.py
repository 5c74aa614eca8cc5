"""A Hugging Face causal language model, `data.pretrained`. The conditions are its prompt."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.nn import functional as F

from harness.conditioning.base import Features, pad
from harness.config import DataConfig, ModelConfig
from harness.data.pretrained import TOKEN_IDS, from_pretrained
from harness.data.rows import Conditions
from harness.data.vocabulary import Vocabulary
from harness.decoding.state import State
from harness.errors import UserError, import_extra
from harness.hardware import send
from harness.models import base


class Config(ModelConfig):
    lora_rank: NonNegativeInt = 16
    """Train LoRA adapters of this rank, and store only them. 0 trains the whole model."""


def prompt(conditions: Conditions, text_column: str) -> str:
    given = (f"{name}: {value}\n" for name, value in conditions.items() if value is not None)
    return f"{''.join(given)}{text_column}:"


class Model(base.Model):
    def __init__(self, config: Config, data: DataConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        if not data.pretrained or "image" in data.conditions.values():
            raise UserError("model.family=pretrained needs data.pretrained, and takes no image.")
        self.tokenizer, self.text_column = vocabulary.tokenizer, data.text
        self.ids: Tensor
        self.register_buffer("ids", torch.tensor(vocabulary.vectors[TOKEN_IDS]))
        self.network = from_pretrained(
            "AutoModelForCausalLM", data.pretrained, "data.pretrained", dtype=torch.float32
        )
        self.positions = self.network.config.max_position_embeddings
        for module in self.network.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = config.dropout
        if rank := config.lora_rank:
            peft = import_extra("peft", "pretrained", f"model.lora_rank={rank}")
            lora = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            with warnings.catch_warnings(action="ignore"):  # About GPT-2's transposed layers.
                self.network = peft.get_peft_model(self.network, lora)
        self.train()

    def recompute_layers(self) -> None:
        self.network.gradient_checkpointing_enable({"use_reentrant": False})

    def merged(self) -> Any:
        """A plain Transformers model, with any adapters folded in."""
        return getattr(self.network, "merge_and_unload", lambda: self.network)()

    def lowered(self, dtype: torch.dtype) -> base.Model:
        lowered = copy.deepcopy(self)
        lowered.network = lowered.merged()
        for parameter in lowered.parameters():  # Buffers, such as rotary angles, stay in fp32.
            parameter.data = parameter.data.to(dtype)
        return lowered

    def features(self, conditions: Sequence[Conditions]) -> list[Features]:
        """The prompts, padded on the left so that the texts start together."""
        prompts = self.tokenizer.encode([prompt(row, self.text_column) for row in conditions])
        return [{"prompt": send(pad([row[::-1] for row in prompts]).flip(1), self.device)}]

    def _read(self, tokens: Tensor, mask: Tensor, keep: int, **options: Any) -> Any:
        """`mask` covers the cached positions too. The last `keep` positions get logits."""
        places = (mask.cumsum(1) - 1).clamp(0, self.positions - 1)[:, -tokens.shape[1] :]
        return self.network(
            input_ids=self.ids[tokens],
            attention_mask=mask,
            position_ids=places,
            logits_to_keep=keep,
            **options,
        )

    def forward(
        self, batch: base.Batch, objective: base.Objective = base.LIKELIHOOD
    ) -> tuple[Tensor, Tensor]:
        prompts, inputs = batch.features[0]["prompt"], batch.inputs
        # A text's first input is the end marker, and the prompt's last token stands in for it.
        first = torch.where(inputs[:, :1] > 0, inputs[:, :1], prompts[:, -1:])
        tokens = torch.cat([prompts[:, :-1], first, inputs[:, 1:]], 1)
        mask = F.pad(prompts[:, :-1] > 0, (0, inputs.shape[1]), value=True)
        logits = self._read(tokens, mask, inputs.shape[1], use_cache=False).logits
        log_probs = logits.log_softmax(2, dtype=torch.float32)
        nats = -log_probs.gather(2, self.ids[batch.targets][..., None])[..., 0]
        loss = nats.lerp(-log_probs.mean(2), objective.smoothing) if objective.smoothing else nats
        return (loss * batch.counted).sum(), nats.detach() * batch.counted

    def nats(self, batch: base.Batch) -> Tensor:
        return self(batch)[1]

    def start(self, conditions: Sequence[Conditions], copies: int) -> State:
        return State(copies, shared={"prompt": self.features(conditions)[0]["prompt"]})

    def step(self, tokens: Tensor, state: State) -> Tensor:
        from transformers import DynamicCache

        own, copies = state.own, 1
        if state.position:
            mask = F.pad(own.pop("mask"), (0, 1), value=True)
            layers = [(own[f"keys {i}"], own[f"values {i}"]) for i in range(len(own) // 2)]
            read = self._read(tokens.reshape(-1, 1), mask, 1, cache=DynamicCache(layers))
        else:  # The prompt is read once for all of an example's hypotheses.
            mask, copies = state.shared["prompt"] > 0, state.copies
            read = self._read(state.shared["prompt"], mask, 1, cache=DynamicCache())
        own |= {"mask": mask, "logits": read.logits[:, 0]}
        for i, layer in enumerate(read.cache.layers):
            own |= {f"keys {i}": layer.keys, f"values {i}": layer.values}
        if copies > 1:
            own |= {name: tensor.repeat_interleave(copies, 0) for name, tensor in own.items()}
        state.position += 1
        log_probs = own.pop("logits").log_softmax(1, dtype=torch.float32)
        return log_probs.index_select(1, self.ids).view(*tokens.shape, -1)
