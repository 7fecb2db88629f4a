# @package _global_
# The bundled model's first stage, in docs/model-card.md.
defaults:
  - override /data: custom
output_dir: runs/bundled
default_style: plain
decoder:
  size: 256
  dropout: 0.1
objective:
  word_dropout: 0.1
  adjective_dropout: 0.3
  phrase_dropout: 0.1
  species_dropout: 0.25
trainer:
  epochs: 4
  batch_size: 224
  min_word_count: 3
  learning_rate: 2.5e-3
  warmup: 0.05
  muon: true
