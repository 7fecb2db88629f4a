# @package _global_
# The second stage of karpathy_attention_lstm.
defaults:
  - override /data: coco_karpathy
  - override /objective: self_critical
init_from: runs/karpathy_attention_lstm
output_dir: runs/karpathy_attention_lstm_self_critical
trainer:
  epochs: 10
  batch_size: 320
  learning_rate: 5.0e-5
  average: 0.999
