# @package _global_
# Flickr8k with default settings, as in docs/results.md.
defaults:
  - override /data: flickr8k
  - override /decoder: attention_lstm
output_dir: runs/flickr8k_attention_lstm
