"""Running graphs on ONNX Runtime. Nothing here imports torch."""

import os
from pathlib import Path
from typing import Any

# ONNX Runtime would report its use to Microsoft. It reads this once, as it starts, and no session's option replaces it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


def open_session(graph: bytes | Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Its errors are raised too, and need not be printed twice.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Pictures are decoded on these cores.
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():  # As torch does.
        options.intra_op_num_threads = int(threads)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
