"""The adversary: a linear judge of whether a person or the model wrote a text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.numpy

from harness import storage
from harness.errors import UserError
from harness.rundir import RunDir


def _features(texts: Sequence[str]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    words = r"\w+|[^\w\s]"
    hasher = HashingVectorizer(token_pattern=words, ngram_range=(1, 3), n_features=1 << 18)
    return hasher.transform(texts)


def fit(folder: RunDir, human: Sequence[str], generated: Sequence[str]) -> None:
    from sklearn.linear_model import LogisticRegression

    labels = [1] * len(human) + [0] * len(generated)
    judge = LogisticRegression(C=10, solver="liblinear", random_state=0)
    weights = judge.fit(_features([*human, *generated]), labels).coef_[0].astype(np.float32)
    storage.write_bytes(folder.discriminator_url, safetensors.numpy.save({"weights": weights}))


def load(folder: RunDir) -> np.ndarray:
    try:
        return safetensors.numpy.load(storage.read_bytes(folder.discriminator_url))["weights"]
    except FileNotFoundError:
        raise UserError(
            f"decode.adversary needs a discriminator, and {folder.url} has none. Run its training "
            "command again with train.adversary_texts=1000."
        ) from None


def humanness(weights: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """The log odds that each text is a person's, up to a constant."""
    return _features(texts) @ weights
