# @package _global_
# All of COCO in Karpathy's splits, for one GPU. It has run only on a small copy of that layout.
defaults:
  - override /data: coco_karpathy
  - override /decoder: attention_lstm
output_dir: runs/karpathy_attention_lstm
decoder:
  size: 1024
  embedding_size: 512
  attention_size: 512
  dropout: 0.3
objective:
  word_dropout: 0.1
trainer:
  epochs: 15
  batch_size: 320
  learning_rate: 1.0e-3
  average: 0.999
