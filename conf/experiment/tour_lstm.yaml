# @package _global_
# The tour in docs/tour.md: NIC at half its width, on a short schedule.
defaults:
  - override /decoder: lstm
decoder:
  size: 256
trainer:
  epochs: 8
  learning_rate: 3.0e-3
