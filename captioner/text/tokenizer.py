"""Captions to tokens and back, as the official COCO evaluation splits them."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}

# Chinese characters and Japanese kana. These scripts have no spaces, so each character is a token.
UNSPACED = "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\u3400-\u4dbf\u4e00-\u9fff"
UNSPACED += "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"


def tokenize(text: str) -> list[str]:
    """Lower-case Penn Treebank tokens, without punctuation."""
    return list(chain.from_iterable(map(_splitter(), text.split())))


def detokenize(tokens: Sequence[str]) -> str:
    """Text for people to read, which `tokenize` turns back into the same tokens."""
    text = " ".join(BRACKETS.get(token, token) for token in tokens)
    return re.sub(
        rf" (?=(?:'(?:s|m|d|re|ve|ll)|n't)(?: |$)|[)\]}}])|(?<=[(\[{{]) |(?<=[{UNSPACED}]) (?=[{UNSPACED}])", "", text
    )


@cache
def _splitter() -> Callable[[str], tuple[str, ...]]:
    from captioner.text.treebank import split_word  # Imports nltk, which captioning a picture need not wait for.

    return split_word
