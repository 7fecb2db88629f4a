"""The encoder, the decoders and the file that holds them."""
