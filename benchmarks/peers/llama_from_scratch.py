"""The training peer: a tuned small Llama in Transformers. Prints held-out bits per byte.

    llama_from_scratch.py TRAIN.csv VALID.csv SECONDS

The sizes and the rate are the best known for a few minutes on two cores. Beyond ten minutes,
the model is three times as large.
"""

import math
import sys
import time

import numpy as np
import pandas
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer
from torch.nn.utils.rnn import pad_sequence

from harness import hardware

VOCABULARY, BATCH_TOKENS, UNCOUNTED = 4096, 2048, -100


def batches(table: pandas.DataFrame, tokenizer: ByteLevelBPETokenizer) -> list[dict]:
    """Rows of like length. The condition is a prefix that the loss leaves out."""
    prompts = tokenizer.encode_batch(list(table.stars + " " + table.name))
    texts = tokenizer.encode_batch(list(table.text))
    rows = [(p.ids, t.ids) for p, t in zip(prompts, texts, strict=True)]
    lengths = np.array([len(p) + len(t) + 2 for p, t in rows])
    order, made = list(np.argsort(lengths + np.random.rand(len(rows)))), []
    while order:
        count = max(BATCH_TOKENS // lengths[order[-1]], 1)
        chosen, order = [rows[i] for i in order[-count:]], order[:-count]
        inputs = [torch.tensor([*p, 0, *t, 0]) for p, t in chosen]
        labels = [torch.tensor([UNCOUNTED] * (len(p) + 1) + [*t, 0]) for p, t in chosen]
        made.append(
            {
                "input_ids": pad_sequence(inputs, True),
                "labels": pad_sequence(labels, True, UNCOUNTED),
            }
        )
    return made


def main(train_file: str, valid_file: str, seconds: float) -> None:
    hardware.keep_freed_memory()
    transformers.set_seed(0)
    train, valid = (
        pandas.read_csv(f, dtype=str, na_filter=False) for f in (train_file, valid_file)
    )
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(train.text, VOCABULARY, 2, False, ["<end>"])
    device = hardware.best_device()
    width, layers = (128, 2) if seconds < 600 else (192, 4)
    sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": layers}
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        num_attention_heads=width // 64,
        tie_word_embeddings=True,
        use_cache=False,
        **sizes,
    )
    model = transformers.LlamaForCausalLM(config).to(device)
    peak = 3e-3 if seconds < 120 else 2e-3
    optimizer = torch.optim.AdamW(
        model.parameters(), peak, (0.9, 0.95), weight_decay=0.1, fused=True
    )
    lower = hardware.choose_precision("auto", device) == "bf16"

    def loss(batch: dict) -> torch.Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=lower):
            return model(**{name: tensor.to(device) for name, tensor in batch.items()}).loss

    epoch, waiting, start = batches(train, tokenizer), [], time.perf_counter()
    while (spent := (time.perf_counter() - start) / seconds) < 1:
        waiting = waiting or list(np.random.permutation(len(epoch)))
        optimizer.param_groups[0]["lr"] = peak * np.interp(spent, [0, 0.03, 0.4, 1], [0, 1, 1, 0])
        loss(epoch[waiting.pop()]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()

    with torch.inference_mode():
        nats = sum(
            loss(b).item() * int((b["labels"] >= 0).sum()) for b in batches(valid, tokenizer)
        )
    print(nats / math.log(2) / len("".join(valid.text).encode()))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
