# @package _global_
# The tour in docs/tour.md: NIC at half its width.
defaults:
  - override /decoder: lstm
grounding: false
decoder:
  size: 256
trainer:
  batch_size: 100
  learning_rate: 3.0e-3
