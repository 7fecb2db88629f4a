"""The bundled model on a CPU: one cached graph from pixels to tokens, so that captioning need not import torch."""

from functools import cached_property
from pathlib import Path

from captioner.decoding.captions import Caption
from captioner.decoding.options import Decoding
from captioner.graph_cache import cached_graph
from captioner.inference.base import Captioner
from captioner.inference.on_onnx import OnnxCaptioner
from captioner.paths import PACKAGE
from captioner.pictures.digests import stamp
from captioner.pictures.preprocessing import Pixels
from captioner.sessions import open_session


class BundledCaptioner(OnnxCaptioner):
    def __init__(self, file: Path, encoder_file: Path | None) -> None:
        self.file, self.encoder_file = file, encoder_file
        # The model's file holds the hash of the encoder's weights, which are checked whenever the graph is built.
        sources = [file, *PACKAGE.rglob("*.py"), PACKAGE / "encoders/calibration.safetensors"]
        named_weights = encoder_file and (encoder_file, stamp(encoder_file))
        graph = cached_graph("the bundled model", sources, named_weights, self._build)
        super().__init__(open_session(graph))

    def check(self, options: Decoding, *, explain: bool = False) -> None:
        check = self._in_torch.check if options.sample else super().check
        check(options, explain=explain)

    def _caption_pixels(self, batch: list[list[Pixels]], options: Decoding, explain: bool) -> list[list[Caption]]:
        caption = self._in_torch._caption_pixels if options.sample else super()._caption_pixels
        return caption(batch, options, explain)

    @cached_property
    def _in_torch(self) -> Captioner:
        """For sampling, which the graph cannot do."""
        from captioner.inference.on_torch import TorchCaptioner

        return TorchCaptioner.load([self.file], "cpu", "auto", self.encoder_file)

    def _build(self) -> bytes:
        import onnx

        from captioner.encoders.graph import encoder_graph
        from captioner.graphs.building import build_graph
        from captioner.model.file import load_model

        model = load_model(self.file, self.encoder_file)
        return build_graph(model, onnx.load(encoder_graph(model.encoder))).SerializeToString()
