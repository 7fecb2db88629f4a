"""The Penn Treebank tokens of one word, as the official scorer's Stanford tokeniser gives them.

nltk splits contractions and names brackets, but it cuts at other marks than Stanford's tokeniser does. So a word is
first cut into the longest pieces that have one of the shapes below, and nltk then takes the pieces that it knows.
"""

from collections.abc import Iterator

import regex
from nltk.tokenize import NLTKWordTokenizer

from captioner.metrics.english import BEFORE_NUMBER, CLITIC, STATES

_NLTK = NLTKWordTokenizer()

_ABBREVIATIONS = (
    "jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tues?|wed|thu|thurs|fri|"
    "mrs?|ms|drs?|profs?|sens?|reps?|attys?|lt|col|gen|messrs|govs?|adm|rev|maj|sgt|cpl|pvt|capt|pres|lieut|hon|brig|"
    r"co?mdr|pfc|spc|supts?|det|mme|mlle|jr|sr|bros|esq|(?:ph|ed)\.d|ph|alex|wm|jos|"
    "ste?|ave|blvd|rd|rt|mt|ft|sq|bldg|tel|ext|est|etc|al|seq|vs|cf|"
    "inc|cos?|corp|pp?t[ye]s?|ltd|plc|bancorp|dept|bhd|assn|univ|intl|sys|cie|treas|invt|elec|natl|m[ft]g|"
    "ala|ariz|calif|colo|conn|ct|dak|fla|ga|ind|kans?|ky|md|mich|minn|mo|mont|neb|nev|okla|penn|tenn|va|vt|wisc?|wyo|"
    f"(?=(?-i:[A-Z]))(?:{STATES})"
)
_ABBREVIATION = rf"(?i:{_ABBREVIATIONS}|{'|'.join(BEFORE_NUMBER)})\."
_LETTER = r"\p{L}"
_LETTER_OR_DIGIT = r"[\p{L}\p{M}\d\u200c\u200d]"  # Persian and Indic words hold invisible joiners.
_STEM = rf"{_LETTER}{_LETTER_OR_DIGIT}*"
_WORD = rf"{_STEM}(?:[.!?]{_STEM})*"
_PART = rf"(?:[dDoOlL]'{_LETTER_OR_DIGIT})?(?:{_LETTER}|\d){_LETTER_OR_DIGIT}*"
_COMPOUND = rf"{_PART}(?:[-_\u2010\u2011]{_PART})*"
_SLASHED = "[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])"
_HYPHENATED = rf"[A-Za-z0-9][A-Za-z0-9.,]{{0,64}}(?:-(?:{_INITIALS}+\.|[A-Za-z0-9]+))+"
_CAPITALS = "[A-Z]+(?:[+&][A-Z]+)+"
_CONTRACTION = rf"(?i:[a-z]*[a-mo-z]n't|{_STEM}{CLITIC})(?![A-Za-z])"
_PERIOD = r"(?:\.(?=[,;:]))?"  # A period before a comma marks an abbreviation: "lbs.,".

# Repeats that may fail late are bounded, so that time stays linear in a word's length.
_SHAPES = [
    regex.compile(shape)
    for shape in (
        _CONTRACTION,
        _WORD + _PERIOD,  # dog, dog.the
        _COMPOUND + _PERIOD,  # t-shirt, 5pm, o'clock
        _HYPHENATED + _PERIOD,  # 1.5-inch
        _CAPITALS + _PERIOD,  # AT&T
        rf"{_SLASHED}(?:/{_SLASHED}){{1,2}}",  # black/white
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",  # 1,000.5, 10:30
        r"\d{1,4}-\d{1,4}/\d{1,4}|\d\d?/\d\d?-\d{2,4}",  # 2-1/2
        rf"{_INITIALS}*\.",  # J., a.m.
        _ABBREVIATION,
        rf"(?i:{CLITIC}|n't)(?![A-Za-z])",
        r"(?i:'n'|'n(?![a-z])|'em|'till?|'t(?=is|was)|'cause|'[2-9]0s|'\d\d$|y'(?=[a-z])|(?:[ldj]|ol|dunkin|somethin)')",
        r"(?i:c'mon|s'mores|li'l|nat'l|ev'ry|e'er|nor'easter|cont'd\.?)",
        rf"[A-HJ-XZn]'{_LETTER}{{2,}}|{_LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{_LETTER}*",  # M'Baye, ma'am
        r"(?i:c\+\+|[cf]#)|[A-Z]*\$|@[A-Za-z_]\w*|#\p{L}+",
        r"""(?i:https?)://[^"<>|()]*[^"<>|.!?(){},-]""",
        r"""(?i:www\.(?:[\w-]{1,64}\.){1,8}[a-z]{2,4}|(?:[a-z]{1,64}\.){1,8}(?:com|net|org|edu))"""
        r"""(?:/[^"<>|()]+[^"<>|.!?(){},-])?""",
        r"""[A-Za-z0-9][^"<>|(){}]{0,64}@(?:[^"<>|(){}.]+\.)*[^"<>|(){}.]+""",  # An e-mail address.
        r"</?[A-Za-z][\w:.-]{0,64}/?>|(?i:-[lr][rsc]b-)",  # <unk>, and text that is tokenised already
        r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]](?![A-Za-z0-9])",  # :-)
        r"[?!]+|-+|\.{3,}|\*+|_+|#+|@+|<<|>>",
        r"\X",
    )
]
_FUSED = "cannot|gimme|gonna|gotta|lemme|wanna"  # Two words to nltk and Stanford alike.
_FOR_NLTK = regex.compile(rf"{_CONTRACTION}|(?i:{_FUSED})|[()\[\]{{}}]")
# Most words need no search.
_PLAIN = regex.compile(rf"(?!(?i:{_FUSED}))(?:(?P<word>[A-Za-z]+),?|(?!{_ABBREVIATION})(?P<word>[A-Za-z]{{2,}})\.)")

_SPELLINGS = str.maketrans(
    {"’": "'", "\x92": "'", "\xad": "", "£": " # ", "€": " $ ", "¢": " cents "}
    | {"¼": " 1/4 ", "½": " 1/2 ", "¾": " 3/4 ", "⅓": " 1/3 ", "⅔": " 2/3 "}
)
_ENTITIES = {"&amp;": "&", "&quot;": '"', "&apos;": "'", "&lt;": "<", "&gt;": ">", "&nbsp;": '"'}
_ENTITY = regex.compile("|".join(_ENTITIES))
_DROPPED = regex.compile(
    r"""-{1,4}|\.+|[?!,:;"'`\p{Pi}\p{Pf}\u2010-\u2015…]"""
    r"|[\p{P}&&[\u3000-\u30ff\ufe10-\ufe6f\uff00-\uff65]]"  # Chinese and Japanese punctuation.
    r"|[\p{C}\p{M}\ufffd].*|[[^\x00-\uffff]--[\p{L}\d]].*",  # What cannot be seen, and emoji.
    regex.VERSION1,
)


def split_word(word: str) -> tuple[str, ...]:
    """The tokens in a run of characters without white space."""
    if plain := _PLAIN.fullmatch(word):
        return (plain["word"].lower(),)
    word = _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], word).translate(_SPELLINGS)
    pieces = (piece for part in word.split() for piece in _pieces(part) if not _DROPPED.fullmatch(piece))
    return tuple(token.lower() for piece in pieces for token in _split_piece(piece))


def _pieces(word: str) -> Iterator[str]:
    start = 0
    while start < len(word):
        end = max(match.end() for shape in _SHAPES if (match := shape.match(word, start)))
        yield word[start:end]
        start = end


def _split_piece(piece: str) -> list[str]:
    if _FOR_NLTK.fullmatch(piece):
        return _NLTK.tokenize(piece.lower(), convert_parentheses=True)
    return [piece.replace("(", "-lrb-").replace(")", "-rrb-")]  # A smiley stays in one piece.
