description: Reviews from the same convolutions, on subwords.
extends: transformer
model:
  family: wavenet
  dilations: [2, 4, 8]
