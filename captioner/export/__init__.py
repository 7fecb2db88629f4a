"""Writing a model as one ONNX file, from pixels to tokens."""
