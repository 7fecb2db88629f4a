"""Penn Treebank tokens of one word."""

from functools import lru_cache

import regex
from nltk.tokenize import NLTKWordTokenizer

from captioner.text.tokenizer import UNSPACED

_NLTK = NLTKWordTokenizer()


@lru_cache(maxsize=2**18)
def split_word(word: str) -> tuple[str, ...]:
    tokens = _NLTK.tokenize(regex.sub(f"[{UNSPACED}]", r" \g<0> ", word), convert_parentheses=True)
    return tuple(token.lower() for token in tokens if not regex.fullmatch(r"[-'`.?!,:;。，]+", token))
