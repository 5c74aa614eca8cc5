import pytest
import torch

from harness.conditioning.base import Condition
from harness.models import family
from harness.models.head import Head
from harness.recipe import bundled_names, load_recipe


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_recipes_load_and_only_published_ones_lose_text(name):
    recipe = load_recipe([f"recipe={name}"])
    assert recipe.description
    assert recipe.data.lossless or name.startswith("paper/")


def test_the_published_wavenet_has_21_layers_and_sees_285_positions():
    config = load_recipe(["recipe=paper/wavenet"]).model
    assert config.width == 1024
    decoder = family("wavenet").Decoder(config.model_copy(update={"width": 8})).double()
    assert len(decoder.layers) == 21
    torch.manual_seed(0)
    for parameter in decoder.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    x = torch.randn(1, 400, 8, dtype=torch.float64, requires_grad=True)
    condition = Condition.of_vector(torch.randn(1, 8).double(), torch.tensor([True]))
    decoder(x, condition)[0, 350, 0].backward()
    assert x.grad[0].abs().sum(1).nonzero()[:, 0].tolist() == list(range(351 - 285, 351))


def test_the_published_transformer_has_the_published_sizes():
    recipe = load_recipe(["recipe=paper/transformer"])
    decoder = family("transformer").Decoder(recipe.model)
    assert len(decoder.encoder) == len(decoder.blocks) == 4
    for block in [*decoder.encoder, *decoder.blocks]:
        assert block.expand.weight.shape == (3096, 256)
        assert (block.attention.heads, block.dropout.share) == (8, 0.25)
    assert (recipe.data.vocab_size, recipe.decode.beam, recipe.train.loss) == (14_000, 20, "text")


def test_the_chunked_head_matches_cross_entropy():
    torch.manual_seed(0)
    head = Head(torch.nn.Embedding(9000, 8), tied=False)
    torch.nn.init.normal_(head.weight)
    hidden, targets = torch.randn(3, 200, 8, requires_grad=True), torch.randint(9000, (3, 200))
    nats, uniform = head(hidden, targets, smooth=True)
    ours = torch.lerp(nats, uniform, 0.1)
    theirs = torch.nn.functional.cross_entropy(
        (hidden @ head.weight.T).mT, targets, reduction="none", label_smoothing=0.1
    )
    scale = torch.rand(3, 200)
    gradients = [torch.autograd.grad(v, [hidden, head.weight], scale) for v in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]), atol=2e-3, rtol=1e-4)


def test_the_two_level_head_trains_on_the_probabilities_that_it_decodes_with():
    torch.manual_seed(0)
    head = Head(torch.nn.Embedding(300, 8), tied=False, common=64)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter)
    hidden, targets = torch.randn(3, 100, 8, requires_grad=True), torch.arange(300).view(3, 100)
    log_probs = head(hidden)
    torch.testing.assert_close(log_probs.exp().sum(2), torch.ones(3, 100))
    both = head(hidden, targets)[0], -log_probs.gather(2, targets[..., None])[..., 0]
    ours, theirs = ((v, torch.autograd.grad(v.sum(), [hidden, *head.parameters()])) for v in both)
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-4)
