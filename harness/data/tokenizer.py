"""Text to token ids and back. A token stands for bytes, so any text can be written."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import tokenizers
from tokenizers import Regex, models, pre_tokenizers, trainers

from harness.config import DataConfig

END = 0
"""Starts a text, ends it and pads it."""
UNKNOWN = 1
"""Only in the published word vocabulary."""

# No text is ever split into these, so a text that spells out a marker is still just text.
_END_PIECE, _UNKNOWN_PIECE = " end", " unknown"
_NOT_ASCII = r"[^\x00-\x7f]"
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
"""The characters by which the tokenizers library spells bytes."""


class Tokenizer:
    def __init__(self, definition: str) -> None:
        self.definition = definition
        self._tokenizer = tokenizers.Tokenizer.from_str(definition)
        self.size = self._tokenizer.get_vocab_size()
        self.has_unknown = isinstance(self._tokenizer.model, models.WordLevel)
        by_character = json.dumps(_NOT_ASCII) in definition
        self.lead = "" if by_character else " "
        """Put before every text, so that a word is the same token at the start and later."""

    def __deepcopy__(self, memo: object) -> "Tokenizer":
        return self  # It never changes.

    def encode(self, texts: Sequence[str], *, lead: bool = True) -> list[list[int]]:
        led = [self.lead * lead + text for text in texts]
        return [encoding.ids for encoding in self._tokenizer.encode_batch_fast(led)]

    def decode(self, ids: Iterable[int]) -> str:
        # A text cut at its length limit may end inside a character.
        data = b"".join(self.pieces[i] for i in ids)
        return data.decode(errors="ignore").removeprefix(self.lead)

    @cached_property
    def pieces(self) -> list[bytes]:
        """The bytes that each id stands for."""
        vocabulary = self._tokenizer.get_vocab()
        names = sorted(vocabulary, key=vocabulary.__getitem__)
        if self.has_unknown:
            return [b"", b" -", *(f" {name}".encode() for name in names[2:])]
        return [b"", *(bytes(_BYTE_OF[character] for character in name) for name in names[1:])]


def fit_tokenizer(texts: Sequence[str], config: DataConfig) -> Tokenizer:
    led = [f" {text}" for text in texts]
    splitter: pre_tokenizers.PreTokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    model: models.Model
    if config.tokenizer == "bpe":
        model = _fit_bpe(led, splitter, config.vocab_size)
    elif config.tokenizer == "words" and config.clean == "published":
        splitter = pre_tokenizers.WhitespaceSplit()
        common = _commonest(led, splitter, config.vocab_size - 2)
        model = models.WordLevel(_number([_END_PIECE, _UNKNOWN_PIECE, *common]), _UNKNOWN_PIECE)
    else:
        size = config.vocab_size
        if config.tokenizer == "chars":
            # An ASCII character is one byte already. Only the others need finding.
            others = pre_tokenizers.Split(Regex(_NOT_ASCII), "isolated")
            spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            splitter = pre_tokenizers.Sequence([others, spelling])
            seen = Counter(c for text in texts if not text.isascii() for c in text if c > "\x7f")
            common = [
                spelling.pre_tokenize_str(c)[0][0] for c, n in seen.most_common(size) if n > 1
            ]
        else:
            common = _commonest(led, splitter, size)
        pieces = list(dict.fromkeys([_END_PIECE, *_BYTE_OF, *common]))[:size]
        # With no merges, a word in the vocabulary is one token and any other is its bytes.
        model = models.BPE(_number(pieces), [], ignore_merges=True)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = splitter
    return Tokenizer(tokenizer.to_str())


def _number(pieces: list[str]) -> dict[str, int]:
    return {piece: i for i, piece in enumerate(pieces)}


def _fit_bpe(texts: list[str], splitter: pre_tokenizers.PreTokenizer, size: int) -> models.BPE:
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=[_END_PIECE],
        initial_alphabet=list(_BYTE_OF),
        max_token_length=48,
        show_progress=False,
    )
    fitted = _train(models.BPE(), trainer, texts, splitter)
    return models.BPE(fitted["vocab"], [tuple(pair) for pair in fitted["merges"]])


def _commonest(texts: list[str], splitter: pre_tokenizers.PreTokenizer, size: int) -> list[str]:
    trainer = trainers.WordLevelTrainer(vocab_size=size, show_progress=False)
    vocabulary = _train(models.WordLevel({}, _UNKNOWN_PIECE), trainer, texts, splitter)["vocab"]
    return sorted(vocabulary, key=vocabulary.get)


def _train(
    model: models.Model,
    trainer: trainers.Trainer,
    texts: list[str],
    splitter: pre_tokenizers.PreTokenizer,
) -> dict:
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = splitter
    tokenizer.train_from_iterator(texts, trainer)
    return json.loads(tokenizer.to_str())["model"]
