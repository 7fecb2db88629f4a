# NIC: Show and Tell.
name: lstm
size: 512
layers: 1
cell: lstm # rnn, lstm, peephole, coupled or gru
nonlinearity: tanh # or relu, for cell=rnn
dropout: null # null scales with the size of the data.
