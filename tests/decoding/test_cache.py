"""The cache that hypotheses share, and the lower precisions that read it."""

import platform

import pytest
import torch

import harness
from harness.decoding.history import History
from harness.models.attention import attend_once
from harness.models.packed import Packed

PROMPTS = [{"name": "Ada soup", "stars": "5"}, {"name": "Bob taco", "stars": "1"}]
HAS_BF16 = torch.cpu.get_capabilities().get("avx512_bf16")


@pytest.mark.parametrize("copies", [1, 5])
def test_a_hypothesis_sees_its_own_recent_ancestors_and_nothing_else(copies):
    torch.manual_seed(0)
    history, texts = History(3, copies, 7, torch.zeros(())), torch.empty(3, copies, 0)
    for position in range(60):
        new = torch.randn(len(texts), copies, 1)
        texts = torch.cat([texts, new], 2)
        history.advance()
        slots = history.add("x", new).mT.expand_as(history.bias)
        assert slots[history.bias == 0].equal(texts[..., -7:].flatten())
        examples = torch.tensor([0, 2]) if position == 30 else None
        rows = torch.randint(copies, texts.shape[:2]) + copies * torch.arange(len(texts))[:, None]
        rows = rows if examples is None else rows[examples]
        history.select(rows.flatten(), examples)
        texts = texts.flatten(0, 1)[rows]
    assert history.bias.shape[2] < 60


@pytest.mark.parametrize("keys", [9, 1100])
def test_attention_in_bf16_agrees_with_fp32(keys):
    torch.manual_seed(0)
    parts = [torch.randn(2, n, 32) for n in (3, keys, keys)]
    parts.append((torch.rand(2, 3, keys) > 0.3).float().log())
    lower = attend_once(*(part.bfloat16() for part in parts), heads=4)
    torch.testing.assert_close(lower.float(), attend_once(*parts, heads=4), atol=0.03, rtol=0.02)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="weights are packed only on x86")
@pytest.mark.parametrize("dtype", [torch.float32] + [torch.bfloat16] * HAS_BF16)
@pytest.mark.parametrize("rows", [1, 4, 5, 200])
def test_packed_weights_give_the_same_product(rows, dtype):
    torch.manual_seed(0)
    x, weight, bias = (torch.randn(*shape).to(dtype) for shape in [(rows, 1, 40), (7, 40), (7,)])
    exact = x.float() @ weight.float().T + bias
    torch.testing.assert_close(Packed(weight, bias, int8=True)(x).float(), exact, atol=0.2, rtol=0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="weights are packed only on x86")
def test_large_and_small_batches_use_the_same_rounded_weights():
    packed, x = Packed(torch.tensor([[127.0, 0.4, 1.6]]), None, int8=True), torch.eye(3)
    assert (
        packed(x).flatten().tolist() == packed(x.repeat(9, 1))[:3].flatten().tolist() == [127, 0, 2]
    )


@pytest.mark.parametrize("precision", ["bf16", "int8"])
@pytest.mark.parametrize("family", ["transformer", "classic", "wavenet", "gru", "lstm"])
def test_a_lower_precision_writes_texts_that_are_as_likely(trained, family, precision):
    writer = harness.load(trained(family))
    options = {"strategy": "greedy", "prefix": "fine really quite so very ", "max_tokens": 1}
    exact, lower = (
        [text.log_prob for text in writer.generate(PROMPTS, precision=p, **options)]
        for p in ("fp32", precision)
    )
    assert lower == pytest.approx(exact, abs=0.3)
