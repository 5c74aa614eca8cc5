description: More of one long text, with no condition.
data:
  plain_text: stream
  valid_share: 0.1
  tokenizer: bpe
  vocab_size: 512
model:
  family: transformer
  width: 128
  layers: 3
  heads: 4
  context: 128
  dropout: 0.1
train:
  minutes: 3
  batch_tokens: 2048
  embedding_rate: 0.1
  weight_decay: 0.1
decode: {min_tokens: 100}
evaluate: {samples: 64}
