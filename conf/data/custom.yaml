# Your own pictures and captions. `captioner inspect DIR` shows what is found. The keys are described in docs/data.md.
name: custom
root: ???
annotations: null
images: null
image_column: null
caption_column: null
split_column: null
year: null
val_fraction: 0.1
test_fraction: 0.1
