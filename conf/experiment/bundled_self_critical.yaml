# @package _global_
# The bundled model's second stage. Five references make a far steadier reward than one.
defaults:
  - override /data: coco
  - override /objective: self_critical
init_from: runs/bundled
output_dir: runs/bundled_self_critical
trainer:
  epochs: 3
  min_captions: 5
