"""Writing a model as one ONNX file, from pixels to tokens."""

from captioner.errors import needs_extra

with needs_extra("export"):
    import onnx  # noqa: F401
    import onnxruntime  # noqa: F401
    import onnxscript  # noqa: F401
