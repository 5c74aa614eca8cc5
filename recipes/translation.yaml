description: German from English (Multi30k), by an encoder-decoder Transformer.
data:
  text: de
  conditions: {en: text}
  vocab_size: 6000
model:
  family: transformer
  width: 192
  layers: 2
  encoder_layers: 3
  heads: 4
  feed_forward: 512
  tie_embeddings: true
  dropout: 0.2
train:
  minutes: 10
  batch_tokens: 2048
  embedding_rate: 0.05
  muon_rate: 0.01
  weight_decay: 0.1
  warmup_steps: 50
  label_smoothing: 0.1
  condition_dropout: 0
decode: {strategy: beam, beam: 5, max_tokens: 100, no_repeat: 0}
evaluate: {references: true, tokenize: none}
