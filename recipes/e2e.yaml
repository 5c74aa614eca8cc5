description: A restaurant's description from its attributes (the E2E challenge).
data:
  text: ref
  conditions: {mr: text}
  group: mr
  vocab_size: 1024
model:
  family: transformer
  width: 128
  layers: 2
  encoder_layers: 2
  heads: 4
  pointer: true
  agenda: true
  tie_embeddings: true
  dropout: 0.1
train:
  minutes: 4
  batch_tokens: 2048
  embedding_rate: 0.05
  weight_decay: 0.05
  condition_dropout: 0
decode: {strategy: beam, beam: 10, max_tokens: 100, no_repeat: 0}
evaluate: {references: true, lowercase: true}
