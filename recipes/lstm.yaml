description: Reviews from an LSTM encoder-decoder with additive attention.
extends: transformer
model: {family: lstm, text_pooling: mean}
