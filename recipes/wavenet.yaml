description: Reviews, a character at a time, from dilated convolutions.
extends: transformer
data: {tokenizer: chars}
model:
  family: wavenet
  dilations: [2, 4, 8, 16, 32]
  hashed_orders: [2, 3, 4, 6]
  context: 256
  pointer: false
train: {batch_tokens: 4096}
decode: {guidance: 1.5, max_tokens: 1500}
evaluate: {samples: 100}
