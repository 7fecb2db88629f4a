import shutil
import subprocess
import sys

import pytest

from captioner.metrics.tokenizer import detokenize, tokenize

ENGLISH = {
    "A Dog runs.": "a dog runs",
    "A man's hat isn't red, and I'm sure.": "a man 's hat is n't red and i 'm sure",
    "He cannot go; she's gonna stay!": "he can not go she 's gon na stay",
    "A t-shirt in black/white -- or not...": "a t-shirt in black/white or not",
    'A "STOP" sign (red) [old] on Main St.': "a stop sign -lrb- red -rrb- -lsb- old -rsb- on main st.",
    "The dogs' bowls. Two 'big' ones.": "the dogs bowls two big ones",
    "A man’s “hat” — café": "a man 's hat café",
    "It is 10:30am, not 5 o'clock p.m.": "it is 10:30 am not 5 o'clock p.m.",
    "A 1,000 lb. bull for $3.50 or 20% off": "a 1,000 lb bull for $ 3.50 or 20 % off",
    "An AT&T shop, b&w &amp; M&Ms": "an at&t shop b & w & m&m s",
    "Bus no. 5 says no. Bus #7 too": "bus no. 5 says no bus # 7 too",
    "John F. Kennedy sees a P. The end": "john f. kennedy sees a p the end",
    "A car wash. Seattle, Wash. at night": "a car wash seattle wash. at night",
    "A dog.The cat,the rat;the end": "a dog.the cat the rat the end",
    "Rock 'n' roll of the '60s, ma'am": "rock 'n' roll of the '60s ma'am",
    "A <unk> on www.example.com :) wow!!": "a <unk> on www.example.com :-rrb- wow !!",
    "A cat 😀 w/ a 1.5-inch tail": "a cat w / a 1.5-inch tail",
    "A line\nbreak\tand  spaces": "a line break and spaces",
    "A man 's dog -LRB- brown -RRB- .": "a man 's dog -lrb- brown -rrb-",
}
OTHERS = {
    "": "",
    " . ? ": "",
    "Ein Mädchen läuft über die Straße.": "ein mädchen läuft über die straße",
    "Собака бежит, cafe\u0301.": "собака бежит cafe\u0301",
    "एक कुत्ता दौड़ता है": "एक कुत्ता दौड़ता है",
    "سگ می\u200cدود.": "سگ می\u200cدود",
    "개가 달린다.": "개가 달린다",
    "一只狗，穿着T恤。": "一 只 狗 穿 着 t 恤",
    "「犬」がボールを追う！": "犬 が ボ ー ル を 追 う",
    "कुत्ता दौड़ रहा।": "कुत्ता दौड़ रहा",
    "قطة سوداء، تحت كرسي؟": "قطة سوداء تحت كرسي",
    "¿Un perro? „Ja“ ውሻ።": "un perro ja ውሻ",
    "สุนัขวิ่ง 2 ตัว": "สุ นั ข วิ่ ง 2 ตั ว",
    "ໝານ້ອຍ ឆ្កែ។ ခွေး၏။": "ໝ າ ນ້ ອ ຍ ឆ្ កែ ခွေး ၏",
}


@pytest.mark.parametrize(("text", "expected"), (ENGLISH | OTHERS).items())
def test_tokens_and_round_trip(text, expected):
    assert tokenize(text) == expected.split()
    assert tokenize(detokenize(expected.split())) == expected.split()


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_the_expected_tokens_are_the_official_ones():
    official = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer").PTBTokenizer()
    tokens = official.tokenize({text: [{"caption": text}] for text in ENGLISH})
    assert {text: lines[0] for text, lines in tokens.items()} == ENGLISH


@pytest.mark.parametrize(
    "text", ["a man's hat isn't red", "a dog (brown) cannot run", "an AT&T bill of $5 or 20% more", "一只狗穿着t恤"]
)
def test_detokenize_reads_as_written(text):
    assert detokenize(tokenize(text)) == text


def test_the_thai_clauses_of_a_format_1_model_keep_their_spaces():
    assert detokenize(["สุนัขวิ่ง", "แมวนอน"]) == "สุนัขวิ่ง แมวนอน"


def test_detokenize_does_not_import_nltk():
    code = "import sys, captioner.metrics.tokenizer as t; t.detokenize(['a']); sys.exit('nltk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
