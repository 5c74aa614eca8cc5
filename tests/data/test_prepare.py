import itertools
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.config import DataConfig, TrainConfig
from harness.data import cleaning, prepare
from harness.data.batches import BatchPlan, scoring_pieces
from harness.data.bulk import BulkEncoder
from harness.data.names import Disguiser
from harness.data.tokenizer import END, fit_tokenizer
from harness.errors import UserError
from tests import tiny

CONDITIONS = {"name": "text", "stars": "category"}
TOKENIZERS = [
    fit_tokenizer(["the café 寿司 the 寿司 end"] * 3, DataConfig(tokenizer=kind, vocab_size=300))
    for kind in ("bpe", "chars", "words")
]


def shards_of(folder, rows, **options):
    path = tiny.table(folder / "t.csv", rows)
    config = DataConfig(**{"path": path, "conditions": CONDITIONS, "vocab_size": 300} | options)
    return prepare.prepare(config, str(folder / "shards"))


def numbered(count):
    return [
        {"name": f"n{i % 40}", "stars": "5", "text": f"row {i}" + " so" * (i % 30)}
        for i in range(count)
    ]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text() | st.sampled_from([" end", "<END>", " unknown", "  the  "]))
def test_tokenizers_lose_nothing(text):
    for tokenizer in TOKENIZERS:
        tokens = tokenizer.encode([text])[0]
        assert END not in tokens
        assert tokenizer.decode(tokens) == text


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("  the's1.é寿\n\t\x1c\x85\xa0\u1680\u2003\u3000") | st.text(), min_size=1))
def test_tokenising_each_word_once_gives_the_same_tokens(texts):
    spaced = fit_tokenizer([*texts, "a  \n \xa0 \u2003  b"] * 2, DataConfig(vocab_size=400))
    for tokenizer in [*TOKENIZERS, spaced]:
        encoder = BulkEncoder(tokenizer)
        for some in (texts[:1], texts):
            assert [tokens.tolist() for tokens in encoder.encode(some)] == tokenizer.encode(some)


@pytest.mark.parametrize("length", [0, 1, 15, 16, 17, 100])
def test_windows_score_each_token_once(length):
    pieces = scoring_pieces(range(1, length + 1), {}, 16)
    counted = [token for piece in pieces for token in piece.tokens[1 + piece.lead_in :]]
    assert counted == [*range(1, length + 1), END]


def test_no_group_straddles_the_split(tmp_path):
    shards = shards_of(tmp_path, numbered(400), group="name", valid_groups=5)
    train, valid = ({r.conditions["name"] for r in shards.rows(s)} for s in ("train", "valid"))
    assert (len(train), len(valid), train & valid) == (35, 5, set())


def test_duplicates_across_the_split_are_counted(tmp_path):
    valid = tiny.table(tmp_path / "v.csv", numbered(3))
    assert "3 training texts that are also" in prepare.summarise(
        shards_of(tmp_path, numbered(50), valid=valid).manifest
    )


def test_other_data_never_replaces_shards(tmp_path):
    shards_of(tmp_path, numbered(50))
    with pytest.raises(UserError, match="other data"):
        shards_of(tmp_path, numbered(51))


def test_a_stream_holds_out_its_end(tmp_path):
    (tmp_path / "t.txt").write_text("ab\n" * 90 + "z" * 30)
    config = DataConfig(path=str(tmp_path / "t.txt"), plain_text="stream", valid_share=0.1)
    shards = prepare.prepare(config, str(tmp_path / "shards"))
    assert [row.text for row in shards.rows("valid")] == ["z" * 30]


def test_yelps_files_are_joined_and_filtered(tmp_path):
    def write(kind, rows):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        (tmp_path / f"yelp_academic_dataset_{kind}.json").write_text(lines)

    write("business", [{"business_id": b, "name": b.upper(), "stars": 3.5} for b in "abc"])
    stars = zip("aabbccx", [5, 1, 4, 2, 5, 3, 5], strict=True)
    write("review", [{"business_id": b, "stars": float(s), "text": f"{b}{s}"} for b, s in stars])
    config = DataConfig(
        path=str(tmp_path), conditions=CONDITIONS, group="name", min_polar_reviews=1
    )
    shards = prepare.prepare(config, str(tmp_path / "shards"))
    assert shards.manifest.summary == {
        "joined": 6,
        "business not in the business file": 1,
        "too few positive or negative reviews": 2,
        "unseen": 2,
    }
    rows = {r.text: r.conditions for split in ("train", "valid") for r in shards.rows(split)}
    assert {text: row["name"] for text, row in rows.items()} == {
        text: text[0].upper() for text in ("a5", "a1", "b4", "b2")
    }
    assert all(row.conditions["stars"] == row.text[1] for row in shards.rows("train"))


@pytest.mark.parametrize(("files", "ranks", "batch"), [(1, 3, 256), (5, 2, 256), (5, 3, 16_384)])
def test_an_epoch_has_every_token_once_on_any_ranks(tmp_path, monkeypatch, files, ranks, batch):
    rows = numbered(2000)
    size = sum(len(row["text"]) for row in rows)
    monkeypatch.setattr(prepare, "SHARD_CHARACTERS", size // files)
    shards = shards_of(tmp_path, rows)
    assert len(shards.manifest.train) == files
    plan = BatchPlan(shards, TrainConfig(steps=1, batch_tokens=batch), 512)

    def steps(start, rank=0, ranks=1):
        batches = itertools.islice(plan.batches(start, rank, ranks), plan.steps_per_epoch - start)
        return [Counter(tuple(piece.tokens[1:-1]) for piece in batch) for batch in batches]

    whole = steps(0)
    assert sum(whole, Counter()) == Counter(tuple(t) for _, t in shards.tokenised("train"))
    parts = zip(*(steps(0, rank, ranks) for rank in range(ranks)), strict=True)
    assert [sum(step, Counter()) for step in parts] == whole
    assert steps(1) == whole[1:]


def test_a_long_text_is_windowed_and_not_cut(tmp_path):
    rows = [{"name": "a", "stars": "1", "text": f"{i} " + "so very " * 200} for i in range(10)]
    shards = shards_of(tmp_path, rows)
    plan = BatchPlan(shards, TrainConfig(steps=1, batch_tokens=128), 32)
    pieces = [p for batch in itertools.islice(plan.batches(0), plan.steps_per_epoch) for p in batch]
    assert max(map(len, pieces)) == 32
    assert sum(map(len, pieces)) == shards.manifest.train[0].tokens


def test_the_published_cleaning_and_its_undoing():
    config = DataConfig(clean="published")
    cleaned = cleaning.clean("Wow!! I didn't pay... It's GREAT.", config)
    assert cleaned == "wow i didnt pay . its great ."
    assert cleaning.display(cleaned, config) == "Wow I didnt pay. Its great."


def test_placeholders_are_made_and_filled():
    line = cleaning.clean("Hi Maria, a 20% cut on 3 boxes", DataConfig(placeholders=True))
    assert line == "Hi first_name, a percent_val cut on number_val boxes"
    values = {"first_name": "Ada", "percent_val": "80", "number_val": "1"}
    assert cleaning.fill(line, values) == "Hi Ada, an 80% cut on 1 box"


def test_name_dropout_hides_only_a_names_own_words(tmp_path):
    rows = [{"name": f"Own{i % 20} Inn", "stars": "1", "text": f"cosy {i % 9}"} for i in range(400)]
    shards = shards_of(tmp_path, rows, group="name")
    plan = BatchPlan(shards, TrainConfig(steps=1, condition_dropout=0, name_dropout=0.5), 32)
    seen = Counter(piece.conditions["name"] for piece in next(plan.batches(0)))
    assert seen["Cosy Inn"] / seen.total() == pytest.approx(0.5 / 4, abs=0.05)
    assert all(name.endswith(" Inn") for name in seen)


def test_name_dropout_keeps_a_word_that_the_text_repeats():
    disguise, rng = Disguiser(["Zed Quill Inn", "Other Inn"], {"inn"}), np.random.default_rng(0)
    names = [disguise("Zed Quill Inn", "We love Zed", rng).split() for _ in range(30)]
    assert {name[-3] for name in names} == {"Zed"}
    assert {name[-2] for name in names} > {"Quill"}
