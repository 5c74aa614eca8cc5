"""Fine-tuning, on a tiny model that is made here and on the smallest public one."""

import pytest
import tokenizers
import torch
import transformers

import harness
from harness.data.rows import Row
from harness.export import export
from tests import tiny

PROMPTS = [{"name": "Ada soup", "stars": "5"}, {"name": "A longer name, with taco", "stars": "1"}]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("base"), tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([f"name: stars: text: {r['text']}" for r in tiny.reviews()], 330)
    tokenizer.add_special_tokens(["<|end|>"])
    fast = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer._tokenizer, eos_token="<|end|>"
    )
    fast.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(fast),
        num_hidden_layers=2,
        initializer_range=0.1,
        eos_token_id=fast.eos_token_id,
        **sizes,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def options(base, *more):
    return ["model.family=pretrained", f"data.pretrained={base}", "train.optimizer=adamw", *more]


@pytest.fixture(scope="module", params=[0, 8])
def run(request, base, tmp_path_factory):
    more = [f"model.lora_rank={request.param}", "train.steps=150", "train.learning_rate=0.01"]
    return tiny.train(tmp_path_factory.mktemp("tuned"), *options(base, *more))


def test_it_learns_and_its_steps_equal_its_forward_pass(run):
    writer = harness.load(run)
    written = writer.generate(PROMPTS, strategy="beam", guidance=2)
    assert [found.text.split()[0] for found in written] == ["superb", "awful"]
    rows = [Row(found.text, found.conditions) for found in written]
    assert [-found.log_prob for found in written] == pytest.approx(writer.nats(rows), abs=1e-3)
    assert writer.nats(rows[:1])[0] == pytest.approx(writer.nats(rows)[0], abs=1e-3)
    assert writer.tokenizer.decode(writer.tokenizer.encode(["a <|end|>"])[0]) == "a <|end|>"


def test_its_export_is_a_hugging_face_folder(run, tmp_path):
    export(run, str(tmp_path))
    ours = harness.load(run).generate(PROMPTS[0], strategy="greedy", no_repeat=0)[0].text
    assert (
        harness.load(tmp_path).generate(PROMPTS[0], strategy="greedy", no_repeat=0)[0].text == ours
    )
    pipeline = transformers.pipeline("text-generation", str(tmp_path))
    prompt = " name: Ada soup\nstars: 5\ntext:"
    theirs = pipeline(prompt, do_sample=False, max_new_tokens=20, return_full_text=False)
    assert theirs[0]["generated_text"].strip() == ours


@pytest.mark.slow
def test_lora_agrees_under_every_zero_stage(base, tmp_path):
    short = options(base, "train.steps=6", "train.activation_checkpointing=true")
    jobs = [tiny.settings(tmp_path, *short, f"train.zero={z}", name=str(z)) for z in range(4)]
    tiny.train_on_ranks(2, *jobs)
    alone = tiny.held_out_bits(tiny.train(tmp_path, *short))
    shared = [tiny.held_out_bits(tmp_path / str(stage)) for stage in range(4)]
    assert shared == pytest.approx([alone] * 4, abs=1e-3)


@pytest.mark.slow
def test_distilgpt2_gains_from_fine_tuning(tmp_path):
    short = options("distilbert/distilgpt2", "train.learning_rate=0.002", "train.batch_tokens=64")
    short += ["train.valid_tokens=64", "train.warmup_steps=2"]
    before = tiny.held_out_bits(tiny.train(tmp_path, *short, "train.steps=1"))
    assert tiny.held_out_bits(tiny.train(tmp_path, *short, "train.steps=10")) < 0.8 * before
