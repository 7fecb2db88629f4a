# Optimises CIDEr-D. It needs a trained model to start from: init_from=MODEL.
name: self_critical
samples: 5
