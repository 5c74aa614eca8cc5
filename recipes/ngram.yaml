description: Reviews from smoothed counts of 4-grams. The baseline to beat.
extends: transformer
model: {family: ngram, hashed_rows: 0, context: 512}
train: {epochs: 1, automatic: [], name_dropout: 0, batch_tokens: 65536, condition_dropout: 0}
