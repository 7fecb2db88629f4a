# @package _global_
# The tour in docs/tour.md: a Transformer of about that size.
defaults:
  - override /decoder: transformer
grounding: false
decoder:
  size: 192
  feed_forward: 512
  heads: 6
trainer:
  batch_size: 100
  learning_rate: 3.0e-3
