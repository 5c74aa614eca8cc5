# Source: Yager, "Neural text generation: how to generate text using conditional language
# models" (2018).
# Departures:
# - The batch is counted in tokens: 1,408 is about 128 lines.
# - The summed vectors pass through a linear map and tanh on their way to the first state.
# - Longer lines are dropped and counted. The cleaning and the beam's width are not published.
description: The published two-layer GRU on summed word2vec vectors.
data:
  conditions: {keywords: keywords}
  clean: published
  placeholders: true
  max_words: 20
  tokenizer: words
  vocab_size: 15000
  keyword_vectors: word2vec
model:
  family: gru
  width: 50
  layers: 2
  residual: false
train:
  epochs: 5
  batch_tokens: 1408
  optimizer: rmsprop
  learning_rate: 0.001
  schedule: constant
  warmup_steps: 1
  condition_dropout: 0
decode: {strategy: beam, beam: 5, max_tokens: 20, polish: true, no_repeat: 0}
