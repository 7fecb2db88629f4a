name: cross_entropy
label_smoothing: 0.1
word_dropout: 0.25 # The share of input words hidden, so that the decoder must look at the picture.
scheduled_sampling: 0.0 # The share of input words that are the model's own by the end of the run.
