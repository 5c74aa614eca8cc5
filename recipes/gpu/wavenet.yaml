description: A character WaveNet for millions of reviews on a GPU cluster.
extends: gpu/transformer
data: {tokenizer: chars, vocab_size: 1024}
model:
  family: wavenet
  first_filter: 4
  dilations: [1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64]
train: {epochs: 1, batch_tokens: 1048576}
decode: {max_tokens: 1200}
evaluate: {samples: 50, max_bytes: 50000}
