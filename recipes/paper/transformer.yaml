# Source: Dasari, Zhao and Zhao, "Generating Text with Context" (2018).
# Departures:
# - Standard cross-attention on the encoder's last layer. The write-up attends stack by stack,
#   and swaps the roles of query and value.
# - Positive reviews have 4 or 5 stars and negative ones 1 or 2. The threshold is not published.
# - The batch, the peak rate and the warm-up are not published.
# - At most a fifth of the businesses are held out, and the unknown token is never written.
description: The published word-level encoder-decoder Transformer.
data:
  conditions: {name: text, stars: category}
  group: name
  valid_groups: 500
  min_polar_reviews: 1
  clean: published
  tokenizer: words
  vocab_size: 14000
model:
  family: transformer
  style: classic
  width: 256
  layers: 4
  encoder_layers: 4
  heads: 8
  feed_forward: 3096
  dropout: 0.25
train:
  steps: 200000
  batch_tokens: 4096
  micro_tokens: 6144
  valid_tokens: 4096
  optimizer: adam
  betas: [0.9, 0.98]
  learning_rate: 0.001
  schedule: inverse_sqrt
  warmup_steps: 4000
  loss: text
  condition_dropout: 0
  checkpoint_minutes: 10
decode: {strategy: beam, beam: 20, max_tokens: 300, batch_size: 4, no_repeat: 0}
evaluate:
  samples: 16
  max_bytes: 100000
  prompts:
    - {name: Bob's Bodacious BBQ, stars: 5}
    - {name: Pizza Palace, stars: 3}
    - {name: Grand Budapest Hotel, stars: 1}
    - {name: Taco Bell, stars: 5}
