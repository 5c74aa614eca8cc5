"""The decoding peer: CTranslate2 with the published Transformer's sizes and random weights.

    ctranslate.py float32|int8 INPUTS BEAM TOKENS

Prints the best of three times. It has its own process, since two thread pools slow each other.
"""

import sys
import tempfile
import timeit

import ctranslate2
import numpy as np
from ctranslate2.specs import TransformerSpec

from harness import hardware
from harness.recipe import load_recipe


def translator(compute_type: str) -> ctranslate2.Translator:
    recipe, rng = load_recipe(["recipe=paper/transformer"]), np.random.default_rng(0)
    sizes, words = recipe.model.model_dump(), recipe.data.vocab_size
    width, hidden = sizes["width"], sizes["feed_forward"]

    def random(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / 50

    spec = TransformerSpec.from_config(sizes["layers"], sizes["heads"], pre_norm=False)
    linears, sublayers = [(spec.decoder.projection, words, width)], []
    for layer in spec.encoder.layer + spec.decoder.layer:
        linears += [(layer.ffn.linear_0, hidden, width), (layer.ffn.linear_1, width, hidden)]
        sublayers.append(layer.ffn)
        for name, parts in [("self_attention", [3, 1]), ("attention", [1, 2, 1])]:
            if attention := getattr(layer, name, None):
                sublayers.append(attention)
                linears += [(attention.linear[i], n * width, width) for i, n in enumerate(parts)]
    for linear, outputs, inputs in linears:
        linear.weight, linear.bias = random(outputs, inputs), random(outputs)
    for sublayer in sublayers:
        sublayer.layer_norm.gamma, sublayer.layer_norm.beta = 1 + random(width), random(width)
    for embedding in (spec.encoder.embeddings[0], spec.decoder.embeddings):
        embedding.weight = random(words, width)
    vocabulary = ["<unk>", "<s>", "</s>", *map(str, range(words - 3))]
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.validate()
    spec.optimize()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        return ctranslate2.Translator(
            folder,
            hardware.best_device().type,
            compute_type=compute_type,
            intra_threads=hardware.cores(),
        )


def main(compute_type: str, inputs: int, beam: int, tokens: int) -> None:
    peer, sources = translator(compute_type), [["1", "2", "3", "4"]] * inputs
    options = {"beam_size": beam, "sampling_topk": int(beam > 1)}
    options |= {"min_decoding_length": tokens, "max_decoding_length": tokens}
    print(min(timeit.repeat(lambda: peer.translate_batch(sources, **options), number=1, repeat=3)))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
