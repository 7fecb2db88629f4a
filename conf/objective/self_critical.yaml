# Optimises a reward, by default CIDEr-D. It needs a trained model to start from: init_from=MODEL.
name: self_critical
samples: 5
temperature: 0.7 # Of the draws. At 1, label smoothing puts a random word into most of them.
cider: 1.0 # The weight of CIDEr-D, on its scale of 0 to 10.
min_references: 1 # CIDEr-D counts only for pictures with so many captions in the style.
true_object: 0.0 # The reward for each object named that a reference names too.
false_object: 0.0 # The penalty for each object named that is not in the picture.
synonyms: null # A file of the words that name each kind of object. null takes our list for COCO.
cross_entropy: 0.0 # The weight of cross-entropy on the pictures for which CIDEr-D does not count.
adjective_dropout: 0.0 # The share of colours, sizes and counts left out of English captions in the default style.
phrase_dropout: 0.0 # Likewise of closing phrases, such as "on a table".
species_dropout: 0.0 # Likewise of breeds and species, for which "dog" or "bird" is then said.
