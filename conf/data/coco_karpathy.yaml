# COCO in Karpathy's splits (dataset_coco.json), with either year's pictures. The keys are described in docs/data.md.
name: coco_karpathy
root: data/coco
annotations: null
images: null
image_column: null
caption_column: null
split_column: null
year: null
val_fraction: 0.1
test_fraction: 0.1
