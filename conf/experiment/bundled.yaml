# @package _global_
# The bundled model's first stage, in docs/model-card.md. Most of its pictures have one caption, so it barely overfits.
defaults:
  - override /data: coco
output_dir: runs/bundled
decoder:
  dropout: 0.1
trainer:
  epochs: 6
  batch_size: 128
  warmup: 0.05
