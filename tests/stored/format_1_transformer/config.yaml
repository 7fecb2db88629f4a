output_dir: /tmp/example/transformer
init_from: null
seed: 0
device: auto
precision: fp32
data:
  name: custom
  root: /tmp/example/data
  annotations: null
  images: null
  image_column: null
  caption_column: null
  split_column: null
  year: null
  val_fraction: 0.1
  test_fraction: 0.1
encoder:
  name: test_resnet.r160_in1k
  file: /tmp/example/encoder.safetensors
  size: 32
  finetune_stages: 0
  learning_rate: 2.0e-05
decoder:
  name: transformer
  size: 8
  feed_forward: 8
  heads: 2
  layers: 1
  grid_layers: 0
  positions: sinusoidal
  dropout: 0
objective:
  name: cross_entropy
  label_smoothing: 0.1
  word_dropout: 0.2
  scheduled_sampling: 0.0
trainer:
  epochs: 4
  batch_size: 1
  min_word_count: null
  learning_rate: 0.02
  warmup: 0.1
  weight_decay: 0.1
  clip_norm: 1.0
  accumulate: 1
  average: 0.99
  patience: null
  captions_per_image: 5
  val_images: 5000
  val_beam: 3
  checkpoint_minutes: 10.0
  workers: null
