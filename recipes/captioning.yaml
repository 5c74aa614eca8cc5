description: A caption from an image, read by a frozen pretrained CNN.
data:
  text: caption
  conditions: {image: image}
  group: image
  valid_share: 0.2
  vocab_size: 1024
  image_size: 224
model:
  family: gru
  layers: 1
  image_backbone: microsoft/resnet-50
  tie_embeddings: true
  dropout: 0.3
train:
  epochs: 15
  batch_tokens: 1024
  embedding_rate: 0.05
  learning_rate: 0.002
  weight_decay: 0.1
decode: {strategy: beam, max_tokens: 40}
evaluate: {references: true, lowercase: true}
