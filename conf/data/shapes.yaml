# Small scenes of coloured shapes, drawn on first use.
name: shapes
root: data/shapes
