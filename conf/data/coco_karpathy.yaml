# COCO in Karpathy's splits (dataset_coco.json), with either year's pictures. The keys are described in docs/data.md.
name: coco_karpathy
root: data/coco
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
