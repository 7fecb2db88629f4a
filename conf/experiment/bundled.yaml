# @package _global_
# The bundled model's first stage, in docs/model-card.md.
defaults:
  - override /data: coco
output_dir: runs/bundled
trainer:
  epochs: 7
  batch_size: 128
  warmup: 0.05
