# @package _global_
# The tour in docs/tour.md: the same model, looking at one cell for each word.
defaults: [tour_soft, _self_]
decoder:
  attention: hard
