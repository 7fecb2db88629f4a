# Small scenes of coloured shapes, drawn on first use.
name: shapes
root: data/shapes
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
