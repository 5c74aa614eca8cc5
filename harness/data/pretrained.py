"""Models and tokenizers from Hugging Face."""

import json
from typing import Any

import numpy as np
import tokenizers

from harness.data.tokenizer import Tokenizer
from harness.errors import UserError, import_extra

TOKEN_IDS = "pretrained token ids"
"""In a vocabulary's vectors: the pretrained model's id of each of our tokens."""


def from_pretrained(auto_class: str, name: str, setting: str, **options: Any) -> Any:
    transformers = import_extra("transformers", "pretrained", f"{setting}={name}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return getattr(transformers, auto_class).from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load {setting}={name}: {str(error).splitlines()[0]} Name a folder, or a "
            "model on Hugging Face, with safetensors weights."
        ) from error


def borrow_tokenizer(name: str) -> tuple[Tokenizer, np.ndarray]:
    """A model's tokenizer with the end first and no other marker, and its tokens' own ids."""
    theirs = from_pretrained("AutoTokenizer", name, "data.pretrained")
    definition = json.loads(theirs.backend_tokenizer.to_str())
    model = definition["model"]
    if model["type"] != "BPE" or "ByteLevel" not in str(definition["pre_tokenizer"]):
        raise UserError(
            f"data.pretrained={name} has no byte-level BPE tokenizer. Choose a model that has, "
            "such as GPT-2, SmolLM2, Qwen or Llama 3."
        )
    end = theirs.eos_token
    ids = {end: theirs.eos_token_id} | {k: v for k, v in model["vocab"].items() if k != end}
    model["vocab"] = {piece: i for i, piece in enumerate(ids)}
    definition |= dict.fromkeys(["normalizer", "post_processor", "truncation", "padding"])
    ours = tokenizers.Tokenizer.from_str(json.dumps(definition | {"added_tokens": []}))
    return Tokenizer(ours.to_str()), np.array(list(ids.values()))
