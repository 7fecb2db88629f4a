# @package _global_
# The bundled model's last stage: self-critical training once over every picture, most of them new to it.
defaults:
  - override /data: coco
  - override /objective: self_critical
init_from: runs/bundled_self_critical
output_dir: runs/bundled_final
objective:
  samples: 3
trainer:
  epochs: 1
  batch_size: 128
  learning_rate: 1.0e-4
