from captioner.text.vocabulary import UNKNOWN, Vocabulary


def test_order_does_not_depend_on_the_captions_order():
    captions = [["b", "a", "c"], ["c", "d"]]
    assert Vocabulary.build(captions).words == Vocabulary.build(captions[::-1]).words == ("c", "a", "b", "d")


def test_no_word_can_take_a_special_id():
    vocabulary = Vocabulary.build([["<unk>", "<end>", "dog"]])
    assert min(vocabulary.encode(["<unk>", "<end>", "dog"])) > UNKNOWN
    assert vocabulary.encode(["cat"]) == [UNKNOWN]


def test_rare_words_are_dropped_only_from_a_large_corpus():
    assert "rare" in Vocabulary.build([["a"] * 100, ["rare"]])
    assert "rare" not in Vocabulary.build([["a"] * 10_000, ["rare"]])


def test_extending_keeps_old_ids():
    assert Vocabulary(["b", "a"]).extended(Vocabulary(["c", "a"])).words == ("b", "a", "c")
