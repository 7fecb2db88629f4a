name: transformer
size: 320
feed_forward: 1024
heads: 8
layers: 2
grid_layers: 0 # Self-attention layers over the image grid.
positions: sinusoidal # or learned
dropout: null # null scales with the size of the data.
