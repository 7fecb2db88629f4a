import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.errors import CaptionerError
from captioner.text.manner import Manner, tidy
from captioner.text.vocabulary import CAPITAL, MASK, START, Style, Vocabulary

WRITTEN = [
    "İki kedi İzmir'de uyuyor.",
    "Işık odayı dolduruyor.",
    "Il n'y a qu'un chien qui s'amuse !",
    "an iPhone, a STOP sign and McDonald's <0x41> < end >",
    "ΟΔΟΣ στην Αθήνα",
    "一只狗，穿着T恤。",
    "แมวนอนอยู่บนเก้าอี้",
    "एक कुत्ता दौड़ता है।",
    "قطة تنام، على الكرسي",
    "Ein Mädchen läuft über die Straße 12 😀",
]


def learn(*captions, **options):
    return Vocabulary([]).extended({"": captions}, **options)


def pieces(vocabulary, text):
    return [vocabulary.tokens[index] for index in vocabulary.encode(text)]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    st.sampled_from(WRITTEN) | st.text() | st.text("aAbB .İıßΣς狗ก่\u0301'1"),
    st.builds(Manner, st.booleans(), st.booleans()),
    st.sampled_from([(), learn(*WRITTEN, "a b ab aa").pieces]),
)
def test_any_text_comes_back_exactly_with_no_unknown_token(text, manner, known):
    vocabulary = Vocabulary(known, [Style(manner=manner)])
    ids = vocabulary.encode(text)
    assert vocabulary.decode(ids) == text and all(index > MASK for index in ids)


@pytest.mark.parametrize("min_count", [1, 5])
def test_the_model_has_a_vector_for_every_token_of_its_training_captions(min_count):
    vocabulary = learn(*WRITTEN, min_count=min_count)
    assert max(max(vocabulary.encode(text)) for text in WRITTEN) < len(vocabulary)


def test_a_word_is_one_token_in_any_case_and_a_tidy_sentence_needs_no_other():
    vocabulary = learn("A dog in Paris, smiling.", "Paris at night.")
    assert pieces(vocabulary, "Dog in Paris, smiling.") == [" dog", " in", " paris", CAPITAL, ",", " smiling"]
    assert pieces(vocabulary, "Paris at night.") == [" paris", " at", " night"]


def test_rare_words_are_cut_only_in_a_large_set_and_names_never():
    assert pieces(learn("a " * 100 + "dog", "dogs"), "dogs") == [" dogs"]
    large = ["a dog " * 3000 + "dog", "dogs"]
    assert pieces(learn(*large), "dogs") == [" dog", "s"]
    assert pieces(learn(*large, names=["Dogs", "sea lion"]), "dogs lion") == [" dogs", " lion"]


def test_words_keep_their_punctuation_and_unspaced_characters_are_words():
    vocabulary = learn("A man's dog, Rex.", "一只狗。", "แมวนั่ง", min_count=9)
    for text, words in {
        "A man's dog, Rex.": "A man's dog, Rex.",
        "一只狗。": "一 只 狗。",
        "แมวนั่ง": "แ ม ว นั่ ง",
    }.items():
        assert vocabulary.spell(vocabulary.encode(text)).words == tuple(words.split())


def test_extending_keeps_old_ids_and_does_not_depend_on_the_captions_order():
    old = learn("b a c", "c d")
    assert old.pieces == learn("c d", "b a c").pieces == (" c", " a", " b", " d")
    assert old.extended({"": ["猫 a"]}).pieces == (*old.pieces, "猫")


def test_each_style_has_its_own_start_and_manner():
    vocabulary = Vocabulary([]).extended({"long": ["A dog runs."], "tags": ["dog"]})
    long, tags = vocabulary.styles
    assert long.start == START != tags.start and not vocabulary.can_write(tags.start)
    ids = vocabulary.encode("dog", "tags")
    assert (vocabulary.decode(ids), vocabulary.with_default("tags").decode(ids)) == ("Dog.", "dog")
    with pytest.raises(CaptionerError, match="knows long, tags"):
        vocabulary.style("short")


@pytest.mark.parametrize("prefix", ["a photo of", "A photo of", "iPhone of", "TV of", "一只"])
def test_a_prefix_comes_out_as_typed(prefix):
    vocabulary = learn("A dog.")
    ids = vocabulary.encode_prefix(prefix) + vocabulary.encode("Dog.")
    assert vocabulary.spell(ids, prefix=prefix).text == f"{prefix} dog."


def test_writers_who_differ_at_random_are_tidied():
    written = ["a dog runs", "A dog , running .", "A DOG ON THE GRASS", "iPhone on a bed..", "แมว"]
    assert tidy([written]) == [["A dog runs.", "A dog, running.", "A dog on the grass.", "iPhone on a bed.", "แมว"]]


@pytest.mark.parametrize("pictures", [[[text] for text in WRITTEN], [["dog, grass"]] * 90 + [["Paris, night."]] * 10])
def test_a_manner_that_may_be_meant_is_kept(pictures):
    assert tidy(pictures) == pictures
