# Every key is described in docs/training.md.
defaults:
  - _self_
  - data: shapes
  - encoder: clip_resnet50
  - decoder: transformer
  - objective: cross_entropy
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output_dir: runs/${now:%Y-%m-%d_%H-%M-%S}
resume: null # A run's folder: continue it, with its own settings.
init_from: null # A model, or bundled: start a new run from its weights.
plugin: null # A Python file that defines decoders of your own.
grounding: null # Give words their meaning from the encoder's text tower. null does so if it has one.
default_style: null # Of those in the data's style column. null takes the commonest, or keeps init_from's.
seed: 0
device: auto # auto, cpu, cuda, cuda:N or mps
precision: auto # auto, fp32 or bf16

trainer:
  # null scales with the size of the data.
  epochs: null
  batch_size: null # Captions in one update, over all processes.
  min_word_count: null
  learning_rate: null
  weight_decay: null
  validate_every: null # In epochs.
  matching_steps: 0 # With grounding, first tune the match between pictures and words for so many steps.
  muon: false # Train the layers' matrices with Muon in place of AdamW.
  warmup: 0.1 # The share of the run in which the rate rises. It then falls linearly to zero.
  clip_norm: 1.0
  accumulate: 1 # Split each update into this many passes, to save memory.
  average: 0.998 # The decay of the moving average of weights that is validated and saved. 0 turns it off.
  keep: best # Which epoch's model: best, by validation CIDEr-D, or last.
  patience: null # Stop after this many epochs with no better validation score.
  captions_per_image: 5 # An image with more gives a random choice of them each epoch.
  min_captions: 1 # Images with fewer are left out of training.
  val_images: 5000
  val_beam: 3
  checkpoint_minutes: 10
  workers: null # Loader processes. null takes none on a CPU, whose cores are busy, and 4 on a GPU.

# The run's folder is ours to make and guard, so Hydra writes nothing into it.
hydra:
  output_subdir: null
  job:
    chdir: false
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
