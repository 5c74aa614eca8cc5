"""The published sizes in Transformers and plain PyTorch: bf16, fused Adam, our batches."""

import itertools
import statistics
import time
from contextlib import closing

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from harness import hardware
from harness.conditioning.base import pad
from harness.config import Recipe
from harness.data.batches import BatchPlan, micro_batches
from harness.data.shards import Shards

PROMPT_TOKENS = 5


class Transformer(nn.Module):
    def __init__(self, sizes: dict, words: int) -> None:
        super().__init__()
        halves = {
            f"{half}_{name}": sizes[key]
            for half in ("encoder", "decoder")
            for name, key in [
                ("layers", "layers"),
                ("attention_heads", "heads"),
                ("ffn_dim", "feed_forward"),
            ]
        }
        # Bart is post-norm too. Its dropout would fall in more places than ours, so it gets none.
        config = transformers.BartConfig(
            vocab_size=words,
            d_model=sizes["width"],
            activation_function="relu",
            dropout=0.0,
            **halves,
        )
        self.network = transformers.BartForConditionalGeneration(config)

    def forward(self, tokens: Tensor) -> Tensor:
        prompts = tokens[:, :PROMPT_TOKENS]
        return self.network(prompts, decoder_input_ids=tokens, use_cache=False).logits


class WaveNet(nn.Module):
    def __init__(self, sizes: dict, words: int) -> None:
        super().__init__()
        width = sizes["width"]
        shapes = [
            (sizes["first_filter"], 1),
            *((2 if d else 1, d or 1) for d in sizes["dilations"]),
        ]
        self.embed, self.head = nn.Embedding(words, width), nn.Linear(width, words)
        self.filters = nn.ModuleList(nn.Conv1d(width, 2 * width, k, dilation=d) for k, d in shapes)
        self.conditions = nn.ModuleList(nn.Linear(width, 2 * width) for _ in shapes)
        self.outs = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in shapes)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens).mT
        prompt = x[..., :PROMPT_TOKENS].mean(2)
        for conv, condition, out in zip(self.filters, self.conditions, self.outs, strict=True):
            past = (conv.kernel_size[0] - 1) * conv.dilation[0]
            signal, gate = (conv(F.pad(x, (past, 0))) + condition(prompt)[..., None]).chunk(2, 1)
            x = x + out(signal.tanh() * gate.sigmoid())
        return self.head(x.mT)


def tokens_a_second(recipe: Recipe, shards: Shards, steps: int) -> float:
    """The median over the steps after the first."""
    kind = {"transformer": Transformer, "wavenet": WaveNet}[recipe.model.family]
    device, rates = hardware.best_device(), []
    model = kind(recipe.model.model_dump(), shards.vocabulary.tokenizer.size).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 1e-5, fused=True)
    lower = hardware.choose_precision("auto", device) == "bf16"
    with closing(BatchPlan(shards, recipe.train, recipe.model.context).batches(0)) as batches:
        for pieces in itertools.islice(batches, steps):
            start = time.perf_counter()
            for group in micro_batches(pieces, recipe.train.micro_tokens):
                tokens = pad([pieces[i].tokens for i in group]).to(device)
                with torch.autocast(device.type, torch.bfloat16, enabled=lower):
                    logits = model(tokens[:, :-1])
                    loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
                loss.backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()
            norm.item()  # Waits for a GPU.
            rates.append(sum(map(len, pieces)) / (time.perf_counter() - start))
    return statistics.median(rates[1:])
