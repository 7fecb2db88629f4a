# COCO 2014 or 2017, as `captioner download coco` lays it out. The keys are described in docs/data.md.
name: coco
root: data/coco
annotations: null
images: null
image_column: null
caption_column: null
split_column: null
year: null
val_fraction: 0.1
test_fraction: 0.1
