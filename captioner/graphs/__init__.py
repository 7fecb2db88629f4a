"""A whole model, with its search, as one ONNX graph from pixels to tokens."""
