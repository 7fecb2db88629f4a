# @package _global_
# Flickr8k with default settings, as in docs/results.md.
defaults:
  - override /data: flickr8k
  - override /decoder: lstm
output_dir: runs/flickr8k_lstm
