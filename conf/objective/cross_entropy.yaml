name: cross_entropy
label_smoothing: 0.1
word_dropout: 0.25 # The share of input words hidden, so that the decoder must look at the picture.
scheduled_sampling: 0.0 # The share of input words that are the model's own by the end of the run.
adjective_dropout: 0.0 # The share of colours, sizes and counts left out of English captions in the default style.
phrase_dropout: 0.0 # Likewise of closing phrases, such as "on a table".
species_dropout: 0.0 # Likewise of breeds and species, for which "dog" or "bird" is then said.
