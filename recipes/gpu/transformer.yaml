description: A Transformer for millions of reviews on a GPU cluster.
extends: transformer
data: {vocab_size: 16384}
model:
  width: 1024
  layers: 16
  heads: 16
  feed_forward: 4096
  context: 1024
  common_tokens: 0
  hashed_rows: 0
train:
  epochs: 3
  automatic: []
  batch_tokens: 524288
  micro_tokens: 16384
  valid_tokens: 262144
  optimizer: adamw
  betas: [0.9, 0.95]
  learning_rate: 0.0006
  embedding_rate: 0.02
  weight_decay: 0.1
  warmup_steps: 300
  name_dropout: 0.1
  zero: 1
  checkpoint_minutes: 10
decode: {guidance: 3, batch_size: 32}
evaluate: {samples: 100, max_bytes: 200000}
