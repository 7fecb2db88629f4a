import numpy as np
import pytest

from captioner.training.details import DetailDropout, drop_details


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A small, black and white owl on an old fence.", "An owl on a fence."),
        ("Two red-brown dogs in a dark room.", "Dogs in a room."),
        ("An orange on a white plate.", "An orange on a plate."),
        (
            "A man in black and white standing by a traffic light.",
            "A man in black and white standing by a traffic light.",
        ),
        ("An eagle's head above a brown cocker spaniel.", "A bird's head above a dog."),
        ("A cricket bat near a terrier puppy", "A cricket bat near a terrier puppy"),
        ("A red bus with blue doors on a white background.", "A bus with blue doors on a white background."),
        ("A group of three people", "A group of three people"),
        ("一只狗。", "一只狗。"),
    ],
)
def test_adjectives_and_counts_go_and_the_grammar_stays(caption, expected):
    assert drop_details(caption, np.random.default_rng(0), DetailDropout(1, 0, 1)) == expected


def test_closing_phrases_go_from_the_last_one_back():
    caption, rng = "A man riding a horse covered in mud on top of a hill.", np.random.default_rng(0)
    found = {drop_details(caption, rng, DetailDropout(0, 0.5, 0)) for _ in range(50)}
    assert found == {caption, "A man riding a horse covered in mud.", "A man riding a horse."}
    assert drop_details("A dog on a sofa.", rng, DetailDropout(0, 1, 0)) == "A dog on a sofa."
