"""The decoders, and what is needed to write another. docs/architecture.md shows how."""

from captioner.decoders.attention_lstm import AttentionLstmDecoder
from captioner.decoders.contract import Decoder, Memory, Output, Packing, State, widen
from captioner.decoders.lstm import LstmDecoder
from captioner.decoders.recurrent import Recurrent
from captioner.decoders.transformer import TransformerDecoder
from captioner.encoders.features import Features, FeatureShape

__all__ = [
    "AttentionLstmDecoder",
    "Decoder",
    "FeatureShape",
    "Features",
    "LstmDecoder",
    "Memory",
    "Output",
    "Packing",
    "Recurrent",
    "State",
    "TransformerDecoder",
    "widen",
]
