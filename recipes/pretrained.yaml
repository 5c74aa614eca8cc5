description: Reviews from a fine-tuned Hugging Face language model. Fluent, and slower.
extends: transformer
data: {pretrained: HuggingFaceTB/SmolLM2-135M}
model: {family: pretrained, lora_rank: 16, context: 512}
train:
  minutes: 5
  max_epochs: 3
  automatic: []
  batch_tokens: 512
  micro_tokens: 1024
  valid_tokens: 2048
  optimizer: adamw
  betas: [0.9, 0.99]
  learning_rate: 0.001
  embedding_rate: null
  name_dropout: 0
  checkpoint_minutes: 5
decode: {max_tokens: 300, guidance: 2, beam: 2, batch_size: 32}
evaluate: {samples: 32, max_bytes: 100000}
