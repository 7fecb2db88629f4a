import pytest

from captioner.metrics.objects import COCO_NAMES, ObjectNames, names_subject


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("Two women eat hot-dogs on benches.", {"person", "hot dog", "bench"}),
        ("A dog's teddy bear", {"dog", "teddy bear"}),
        ("A baby elephant beside a passenger train", {"elephant", "train"}),
        ("A baby", {"person"}),
        ("Knives and a ski on the train tracks", {"knife", "skis"}),
        ("Nobody cares about blue skies or training", set()),
    ],
)
def test_the_objects_that_a_caption_names(text, kinds):
    assert ObjectNames.load().mentioned(text) == kinds


def test_the_default_list_has_the_eighty_kinds_of_coco():
    kinds = [line.split(",")[0] for line in COCO_NAMES.read_text().splitlines()]
    assert len(set(kinds)) == 80
    assert list(map(ObjectNames.load().kind, kinds)) == kinds


def test_a_list_of_synonyms_and_other_labels(tmp_path):
    (tmp_path / "names.txt").write_text("chair, seat,  stool \n\ntoilet\n")
    names = ObjectNames.load(tmp_path / "names.txt", labels=["Sea_Lion", "stool", "狗"])
    assert names.mentioned("Sea lions on stools, and a cat") == {"sea lion", "chair"}
    assert names.mentioned("A toilet seat 一只狗") == {"toilet", "狗"}
    assert [names.kind(label) for label in ("Sea_Lion", "Stool", "yak")] == ["sea lion", "chair", "yak"]


def test_a_subject_is_named_in_either_number():
    assert names_subject("Sweet potatoes in a crate.", ["yam", "sweet potato"])
    assert names_subject("A goose.", ["geese"])
    assert not names_subject("A caterpillar in a sweet shop.", ["cat", "sweet potato", ""])
