# @package _global_
# The tour in docs/tour.md: Show, Attend and Tell at half its width.
defaults:
  - override /decoder: attention_lstm
grounding: false
decoder:
  size: 256
  embedding_size: 192
  attention_size: 64
trainer:
  batch_size: 100
  learning_rate: 3.0e-3
