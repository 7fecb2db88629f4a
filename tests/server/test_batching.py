import threading

import pytest

from captioner import CaptionerError, Decoding, ImageError
from captioner.server.batching import Batcher


def test_waiting_pictures_share_a_batch_and_fail_alone(model, photos):
    pictures, plain, longer = [photo.read_bytes() for photo in photos[:3]], Decoding(), Decoding(min_length=12)
    expected, stream = [*model.caption(pictures), model.caption(pictures[0], longer)], model.stream
    sizes, started, go_on = [], threading.Event(), threading.Event()

    def held_stream(batch, *args, **kwargs):
        sizes.append(len(batch))
        started.set()
        assert go_on.wait(60)
        return stream(batch, *args, **kwargs)

    model.stream = held_stream
    batcher = Batcher(model)
    lone = batcher.submit(pictures[0], plain)
    assert started.wait(60)
    impossible = batcher.submit(pictures[0], Decoding(prefix="a red a red", max_length=2))
    second, other = batcher.submit(pictures[1], plain), batcher.submit(pictures[0], longer)
    junk, cancelled, third = (batcher.submit(picture, plain) for picture in (b"junk", pictures[0], pictures[2]))
    left_over = batcher.submit(pictures[0], plain)
    assert cancelled.cancel()
    go_on.set()

    assert [each.result(60)[0].text for each in (lone, second, third, other)] == expected
    assert isinstance(junk.result(60), ImageError)
    with pytest.raises(CaptionerError, match="prefix"):
        impossible.result(60)
    assert left_over.result(60)[0].text == expected[0]
    assert sizes == [1, 1, 3, 1, 1]
