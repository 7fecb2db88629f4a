# @package _global_
# The bundled model's second stage: true objects in both styles, and CIDEr-D where there are five references.
defaults:
  - override /data: custom
  - override /objective: self_critical
init_from: runs/bundled
output_dir: runs/bundled_self_critical
objective:
  samples: 4
  cider: 3.0
  min_references: 5
  true_object: 0.35
  false_object: 1.4
  cross_entropy: 1.0
  adjective_dropout: 0.5
  phrase_dropout: 0.35
  species_dropout: 0.45
trainer:
  epochs: 2
  batch_size: 128
  learning_rate: 2.5e-4
  warmup: 0.05
  matching_steps: 200
  keep: last
