description: A subject line from one to three keywords, by a GRU that can copy them.
data:
  conditions: {keywords: keywords}
model:
  family: gru
  width: 192
  pointer: true
  agenda: true
  tie_embeddings: true
  dropout: 0.2
train:
  minutes: 2
  max_epochs: 12
  batch_tokens: 2048
  embedding_rate: 0.05
  weight_decay: 0.05
decode: {guidance: 2, max_tokens: 40, polish: true}
