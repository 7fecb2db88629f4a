# Flickr8k, as published or from Kaggle. The keys are described in docs/data.md.
name: flickr8k
root: data/flickr8k
annotations: null
images: null
image_column: null
caption_column: null
split_column: null
year: null
val_fraction: null
test_fraction: null
style_column: null
names_column: null
objects_column: null
instances: null
sidecars: null
unsplit: null
