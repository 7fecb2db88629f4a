# Show, Attend and Tell.
name: attention_lstm
size: 512
embedding_size: 320 # Of words and of annotations.
attention_size: 128
layers: 1
cell: lstm # rnn, lstm, peephole, coupled or gru
nonlinearity: tanh # or relu, for cell=rnn
attention: soft # or hard
doubly_stochastic: 0.1 # The weight of soft attention's penalty.
dropout: null # null scales with the size of the data.
