"""Frames on their way to the tracker."""

import numpy as np
import pytest

import pura
from pura.media.prefetch import prefetch_frames


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (5, 1), (3, 2), (37, 53)])
def test_a_frame_is_the_two_images_side_by_side_in_channels(shape):
    visible, thermal = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    frame = pura.join_modalities(visible, thermal)
    assert frame.flags.c_contiguous
    assert np.array_equal(frame, np.concatenate([visible, thermal], 2))


@pytest.mark.parametrize(("most_bytes", "ahead"), [(99, 0), (100, 1), (250, 2), (10**9, 4)])
def test_no_more_is_decoded_ahead_than_fits(most_bytes, ahead):
    decoded = []

    def decode():
        for number in range(20):
            decoded.append(number)
            yield np.full(100, number, np.uint8)

    frames = prefetch_frames(decode(), most_bytes)
    assert [next(frames)[0] for _ in range(3)] == [0, 1, 2]
    frames.close()  # which waits for the thread
    assert len(decoded) == 3 + ahead
    assert [frame[0] for frame in prefetch_frames(decode(), most_bytes)] == list(range(20))
