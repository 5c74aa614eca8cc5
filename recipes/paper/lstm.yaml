# Source: the baseline of Dasari, Zhao and Zhao, "Generating Text with Context" (2018).
# Departures, beside those of paper/transformer's data:
# - No sizes or optimizer settings are published. These match the Transformer's width.
# - The lower decoder layer queries the attention and the upper one reads its answer.
description: The published baseline, an LSTM encoder-decoder with Bahdanau attention.
extends: paper/transformer
model: {family: lstm, attention_size: 256}
train: {schedule: constant, warmup_steps: 100, loss: token}
