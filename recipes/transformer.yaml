description: A review from a name and stars. The best text for the time spent.
data:
  conditions: {name: text, stars: category}
  group: name
model:
  family: transformer
  width: 128
  layers: 2
  heads: 2
  feed_forward: 384
  context: 128
  common_tokens: 1024
  hashed_rows: 262144
  hashed_orders: [2, 3]
  pointer: true
  topic_bias: true
  text_pooling: bag
train:
  minutes: 2
  max_epochs: 8
  automatic:
    - model.dropout
    - model.hashed_rows
    - train.batch_tokens
    - train.counted_contexts
    - train.counted_pairs
    - train.weight_decay
  batch_tokens: 2048
  embedding_rate: 0.02
  learning_rate: 0.005
  hashed_slowdown: 3
  name_dropout: 0.7
decode: {guidance: 6, top_p: 0.95, max_tokens: 600, batch_size: 256}
evaluate:
  prompts:
    - {name: Bob's Bodacious BBQ, stars: 5}
    - {name: Pizza Palace, stars: 3}
    - {name: Grand Budapest Hotel, stars: 1}
    - {name: Taco Bell, stars: 5}
