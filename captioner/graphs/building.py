"""From a model to the content of an exported file."""

import onnx

from captioner import __version__
from captioner.decoding.decode import attention_grid
from captioner.graphs.assembly import assemble
from captioner.graphs.exported_file import FORMAT_VERSION, METADATA_KEY, Metadata, encode_seen
from captioner.graphs.tracing import trace
from captioner.model.header import without_paths
from captioner.model.model import Model


def build_graph(model: Model, encode: onnx.ModelProto) -> onnx.ModelProto:
    """`encode` is the graph of the model's encoder, in any precision. The decoder is left frozen."""
    model.freeze_decoder()
    graph = assemble(trace(model, encode), model.encoder.spec.preprocessing.size)
    metadata = Metadata(
        format_version=FORMAT_VERSION,
        written_by=__version__,
        preprocessing=model.encoder.spec.preprocessing,
        language=model.language,
        grid=attention_grid([model]),
        data=without_paths(model.data),
        **encode_seen(model.trained_on),
    )
    onnx.helper.set_model_props(graph, {METADATA_KEY: metadata.model_dump_json()})
    return graph
