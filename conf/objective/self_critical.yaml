# Optimises CIDEr-D. It needs a trained model to start from: init_from=MODEL.
name: self_critical
samples: 5
temperature: 0.7 # Of the draws. At 1, label smoothing puts a random word into most of them.
