# @package _global_
# Flickr8k after COCO, as in docs/results.md.
defaults:
  - override /data: flickr8k
init_from: bundled
output_dir: runs/flickr8k_from_bundled
trainer:
  epochs: 4
  learning_rate: 1.0e-3
