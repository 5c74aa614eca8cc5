"""Keywords: drawn from a text, or typed as `sale +shoes -winter`."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from harness.data.rows import Conditions, Schema
from harness.errors import import_extra

MAX_WORDS = 50_000
VECTOR_SIZE = 50
_WORD = re.compile(r"\w+(?:['’]\w+)*")


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def draw(text: str, rng: np.random.Generator | None = None) -> str | None:
    """One to three of the text's words. Without `rng`, the same ones every time."""
    rng = rng or np.random.default_rng(zlib.crc32(text.encode()))
    distinct = list(dict.fromkeys(word for word in words(text) if len(word) <= 40))
    chosen = rng.permutation(len(distinct))[: rng.integers(1, 4)]
    return " ".join(distinct[i] for i in chosen) or None


def complete(text: str, given: Conditions, schema: Schema) -> Conditions:
    """Every column of the schema, with keywords drawn from the text where the table has none."""
    return {name: given[name] if name in given else draw(text) for name in schema.columns}


def parse(value: str) -> list[tuple[str, float]]:
    """Each word with its sign."""
    terms = re.split(r"[\s,;]+", value)
    return [(word, -1.0 if term[:1] == "-" else 1.0) for term in terms for word in words(term)]


def lexicon(texts: Iterable[str]) -> list[str]:
    """The commonest words, each in its usual spelling."""
    usual: dict[str, str] = {}
    for word, _ in Counter(word for text in texts for word in words(text)).most_common():
        usual.setdefault(word.casefold(), word)
    return list(usual.values())[:MAX_WORDS]


@dataclass
class _Sentences:
    texts: Callable[[], Iterable[str]]

    def __iter__(self) -> Iterator[list[str]]:
        return (words(text.casefold()) for text in self.texts())


def word2vec(texts: Callable[[], Iterable[str]], known: list[str], seed: int) -> np.ndarray:
    """Unit vectors for `known`, from the corpus that each call of `texts` streams."""
    gensim = import_extra("gensim", "word2vec", "data.keyword_vectors=word2vec")
    folded = [word.casefold() for word in known]
    keep, discard = set(folded), gensim.utils.RULE_DISCARD
    model = gensim.models.Word2Vec(
        _Sentences(texts),
        vector_size=VECTOR_SIZE,
        min_count=1,
        trim_rule=lambda word, *_: gensim.utils.RULE_KEEP if word in keep else discard,
        sg=1,
        epochs=10,
        seed=seed,
        workers=1,  # More would not be repeatable.
    )
    unseen = np.zeros(VECTOR_SIZE, np.float32)
    vectors = np.stack([model.wv[word] if word in model.wv else unseen for word in folded])  # noqa: SIM401
    vectors -= vectors.mean(0)  # On a small corpus, all vectors share one large component.
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
