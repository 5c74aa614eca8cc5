description: A subject line from one to three keywords, by a GRU that can copy them.
data:
  conditions: {keywords: keywords}
model:
  family: gru
  width: 192
  pointer: true
  tie_embeddings: true
  dropout: 0.2
train:
  minutes: 2
  batch_tokens: 2048
  embedding_rate: 0.05
  weight_decay: 0.05
decode: {max_tokens: 40, polish: true}
