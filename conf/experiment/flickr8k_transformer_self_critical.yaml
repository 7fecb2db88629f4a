# @package _global_
# The best recipe on Flickr8k alone, as in docs/results.md: the second stage of flickr8k_transformer.
defaults:
  - override /data: flickr8k
  - override /objective: self_critical
init_from: runs/flickr8k_transformer
output_dir: runs/flickr8k_transformer_self_critical
