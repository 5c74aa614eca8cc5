data: {conditions: {name: text, stars: category}, vocab_size: 320, valid_share: 0.1}
model: {width: 32, hashed_rows: 256}
train:
  steps: 60
  batch_tokens: 256
  embedding_rate: 0.05
  learning_rate: 0.02
  precision: fp32
decode: {max_tokens: 20}
evaluate: {inline: false, samples: 20}
