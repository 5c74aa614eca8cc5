# Source: the sanity run of Dasari, Zhao and Zhao, "Generating Text with Context" (2018).
# Departures: those of paper/wavenet. Lines keep their case and punctuation.
description: The published WaveNet with no condition, on plays line by line.
extends: paper/wavenet
data:
  conditions: {}
  plain_text: lines
  valid_groups: null
  min_polar_reviews: 0
  clean: none
train: {feedback: 0}
evaluate: {prompts: []}
