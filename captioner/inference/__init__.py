"""Captioning with a trained model, in torch or on ONNX Runtime."""
