name: cross_entropy
label_smoothing: 0.1
word_dropout: 0.2 # The share of input words hidden from the decoder, so that it must look at the picture.
scheduled_sampling: 0.0 # The share of input words that are the model's own by the end of the run.
