# Source: Dasari, Zhao and Zhao, "Generating Text with Context" (2018).
# Departures, beside those of paper/transformer's data:
# - The write-up gives 21 layers and a receptive field of 285. This is one layout that fits.
# - Each layer's input is normalised, and the name's vector is the mean of the RNN's states.
# - The rating's vector is added to the name's, not appended.
# - The share of fed-back tokens, when it starts, the rate and the budget are not published.
description: The published character WaveNet, with feedback training.
extends: paper/transformer
data: {tokenizer: chars}
model:
  family: wavenet
  width: 1024
  first_filter: 10
  dilations: [1, 2, 4, 8, 16, 32, 64, 0, 1, 2, 4, 8, 16, 32, 64, 0, 1, 4, 16, 0]
  text_pooling: rnn
  context: 1024
  dropout: 0
train:
  batch_tokens: 2048
  micro_tokens: 3072
  valid_tokens: 1024
  learning_rate: 0.0003
  schedule: constant
  warmup_steps: 100
  loss: token
  feedback: 0.25
  keep: 1
decode: {strategy: sample, beam: 2, top_p: 1, batch_size: 16}
evaluate: {max_bytes: 4000}
