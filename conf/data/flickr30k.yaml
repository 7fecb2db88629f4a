# Flickr30k, as published or from Kaggle. The keys are described in docs/data.md.
name: flickr30k
root: data/flickr30k
annotations: null
images: null
image_column: null
caption_column: null
split_column: null
year: null
val_fraction: 0.1
test_fraction: 0.1
