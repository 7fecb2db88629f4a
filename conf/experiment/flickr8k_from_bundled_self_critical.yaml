# @package _global_
# The second stage of flickr8k_from_bundled.
defaults:
  - override /data: flickr8k
  - override /objective: self_critical
init_from: runs/flickr8k_from_bundled
output_dir: runs/flickr8k_from_bundled_self_critical
