# @package _global_
# The tour in docs/tour.md: the same NIC with another cell.
defaults: [tour_lstm, _self_]
decoder:
  cell: gru
