# @package _global_
# All of COCO in Karpathy's splits, for one GPU. It has run only on a small copy of that layout.
defaults:
  - override /data: coco_karpathy
  - override /decoder: transformer
output_dir: runs/karpathy_transformer
decoder:
  size: 512
  feed_forward: 2048
  layers: 4
  grid_layers: 2
  dropout: 0.1
objective:
  word_dropout: 0.1
trainer:
  epochs: 15
  batch_size: 320
  learning_rate: 5.0e-4
  average: 0.999
