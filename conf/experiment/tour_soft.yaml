# @package _global_
# The tour in docs/tour.md: Show, Attend and Tell at half its width, on a short schedule.
defaults:
  - override /decoder: attention_lstm
decoder:
  size: 256
  embedding_size: 192
  attention_size: 64
trainer:
  epochs: 8
  learning_rate: 3.0e-3
