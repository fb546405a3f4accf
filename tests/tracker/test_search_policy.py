"""The cautious loop, with an engine that finds the brightest spot of its crop."""

import cv2
import numpy as np
import pytest
from helpers import close, engine_of, tracker_on

from pura import config
from pura.engine.requests import Estimate
from pura.tta.preprocessing.preprocessor import Preprocessor

SCENERY = cv2.resize(np.random.default_rng(0).integers(0, 120, (40, 60, 6), np.uint8), (600, 400))


class Spotter:
    takes_any_streams = False
    new_preprocessor = Preprocessor
    adapter = property(lambda self: self)

    def start(self, start):
        self.looks, self.templates = 0, 0

    def set_online(self, update):
        self.templates += 1

    def locate(self, searches):
        return [self.spot(search.pixels) for search in searches]

    def spot(self, search):
        self.looks += 1
        spot = np.argwhere(search[..., 0] > 200)[:, ::-1]
        if not len(spot):
            return Estimate(np.array([0.5, 0.5, 0.6, 0.1]), 0.001, np.ones(2))
        return Estimate(np.array([*(spot.mean(0) + 0.5) / len(search), 0.25, 0.25]), 0.95, np.ones(2))


def frame(corner=None, pan=0):
    image = SCENERY[:240, pan : pan + 320].copy()
    if corner:
        image[corner[1] : corner[1] + 10, corner[0] : corner[0] + 10] = 255
    return image


def started(**test):
    tracker = tracker_on(Spotter(), config.Model(), config.Test(cautious=True, update_interval=1, min_size=4, **test))
    tracker.initialize(frame((150, 100)), {"init_bbox": [150, 100, 10, 10]})
    return tracker


def test_a_seen_target_costs_one_look_a_frame():
    tracker = started()
    results = [tracker.track(frame((150 + 3 * step, 100))) for step in range(5)]
    close(results[-1]["target_bbox"], [162, 100, 10, 10], 0.5)
    assert engine_of(tracker).looks == 5
    assert not any(result["lost"] for result in results)


def test_while_the_flow_agrees_it_stands_in_for_every_second_search():
    frames = [frame((150 - 2 * step, 100), pan=2 * step) for step in range(11)]
    for step, image in enumerate(frames):
        image[103:107, 153 - 2 * step : 157 - 2 * step] = 0  # flow needs texture
    tracker = started(flow_frames=1)
    tracker.initialize(frames[0], {"init_bbox": [150, 100, 10, 10]})
    results = [tracker.track(image) for image in frames[1:]]
    close([result["target_bbox"][0] for result in results], range(148, 128, -2), 0.6)
    assert engine_of(tracker).looks == 5


@pytest.mark.parametrize("camera_motion", [0, 0.5])
def test_a_jerk_of_the_camera_is_followed_at_once(camera_motion):
    result = started(camera_motion=camera_motion, redetect=False).track(frame((100, 100), pan=50))
    close(result["target_bbox"][0], 100 if camera_motion else 150, 1)


@pytest.mark.parametrize("corner", [(5, 5), (300, 220), (40, 200)])
def test_a_lost_target_keeps_its_size_gives_no_template_and_is_found_anywhere(corner):
    tracker = started()
    for _ in range(10):
        result = tracker.track(frame())
    assert result["lost"]
    assert not engine_of(tracker).templates
    assert engine_of(tracker).looks == 20
    close(result["target_bbox"], [150, 100, 10, 10])
    results = [tracker.track(frame(corner)) for _ in range(7)]
    assert not results[-1]["lost"]
    close(results[-1]["target_bbox"][:2], corner, 2)
