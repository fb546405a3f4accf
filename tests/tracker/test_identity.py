"""Identity in the long-term loop, with an engine that cannot tell one bright spot from another."""

import tracemalloc

import cv2
import numpy as np
import pytest
from helpers import close

from pura import config
from pura.engine.requests import Estimate
from pura.engine.scheduler import Slot, run_alone
from pura.tracker.camera_motion import CameraMotion, CameraStep
from pura.tracker.flow import Flow
from pura.tracker.keyframe import Keyframe
from pura.tracker.loop import PromptedFrame, follow
from pura.tracker.motion import ACCELERATION, BOX_ERROR, Motion
from pura.tracker.scene import Scene
from pura.tracker.target import Target
from pura.tta.preprocessing.preprocessor import Preprocessor

SIDE = 12


def scenery(seed, low=0):
    return cv2.resize(np.random.default_rng(seed).integers(low, low + 90, (24, 32, 6), np.uint8), (320, 240))


class Spotter:
    """Finds the largest spot in its crop. Under a full window, it finds the one nearest the middle."""

    takes_any_streams = False
    new_preprocessor = Preprocessor

    def __init__(self, peak=0.95):
        self.peak = peak

    def start(self, start):
        pass

    set_online = start

    def locate(self, searches):
        return [self.spot(search) for search in searches]

    def spot(self, search):
        _, _, stats, centers = cv2.connectedComponentsWithStats((search.pixels[..., 0] > 230).astype(np.uint8))
        centers = (centers[1:] + 0.5) / len(search.pixels)
        if not len(centers):
            return Estimate(np.array([0.5, 0.5, 0.25, 0.25]), 0.001, np.ones(2))
        merits = -np.abs(centers - 0.5).sum(1) if search.window == 1 else stats[1:, cv2.CC_STAT_AREA]
        return Estimate(np.array([*centers[merits.argmax()], 0.25, 0.25]), self.peak, np.ones(2))


def frame(*spots, background=None):
    image = scenery(0) if background is None else background.copy()
    for x, y, *side in spots:
        image[y : y + max(side, default=SIDE), x : x + max(side, default=SIDE)] = 255
    return image


def tracked(frames, corners, identity=True, peak=0.95):
    test = config.Test(cautious=True, identity=identity, window=0.7, min_size=4, lost_below=0.5)
    targets = [Target(Slot(Spotter(peak), 0), config.Model(), test) for _ in corners]
    results, scene = [], Scene()

    def prompted():
        reused = frames[0].copy()
        yield PromptedFrame(reused, {target: [*at, SIDE, SIDE] for target, at in zip(targets, corners, strict=True)})
        for image in frames[1:]:
            scene.keep_apart(targets)
            reused[:] = image
            yield PromptedFrame(reused, {})

    run_alone(follow(prompted(), lambda found: results.append(list(found.values()))))
    return results


@pytest.mark.parametrize("identity", [False, True])
def test_a_twin_that_stood_beside_the_target_is_not_claimed_but_the_target_is_when_it_returns(identity):
    target, twin, elsewhere = (100, 100), (150, 100), (40, 180)
    frames = [frame(target, twin)] * 6 + [frame(twin)] * 12 + [frame(twin, elsewhere)] * 12
    results = [result for (result,) in tracked(frames, [target], identity)]
    assert all(result.lost for result in results[6:18]) == identity
    assert not results[-1].lost
    close(results[-1].box[:2], elsewhere if identity else twin, 2)


def test_a_twin_is_still_refused_long_after_the_target_has_gone():
    target, twin = (100, 100), (130, 100)
    results = tracked([frame(target, twin)] * 6 + [frame(twin)] * 60, [target])
    assert all(result.lost for (result,) in results[6:])


def test_a_twin_that_kept_pace_with_the_camera_is_not_claimed():
    wide = np.tile(scenery(0), (1, 2, 1))
    target, twin = (100, 100), (150, 100)
    spots = [(target, twin)] * 8 + [(twin,)] * 20
    frames = [frame(*shown, background=wide[:, 8 * step : 8 * step + 320]) for step, shown in enumerate(spots)]
    assert all(result.lost for (result,) in tracked(frames, [target])[8:])


def test_a_target_that_jumps_far_is_found_in_the_same_frame():
    noisy = scenery(0) + np.random.default_rng(0).integers(0, 9, (240, 320, 6), np.uint8)
    (result,) = tracked([frame((100, 100))] * 6 + [frame((240, 40), background=noisy)], [(100, 100)], peak=0.9)[-1]
    assert not result.lost
    close(result.box[:2], [240, 40], 1)


def test_a_target_that_the_flow_still_follows_is_not_given_up_for_a_far_candidate():
    texture = np.random.default_rng(0).integers(232, 256, (SIDE, SIDE, 1), np.uint8)
    bright, faded = frame(), frame((240, 40))
    bright[100 : 100 + SIDE, 100 : 100 + SIDE] = texture
    faded[100 : 100 + SIDE, 100 : 100 + SIDE] = texture - 30  # too dark for the engine
    (result,) = tracked([bright] * 3 + [faded] * 7, [(100, 100)])[-1]
    close(result.box[:2], [100, 100], 1)


def test_a_keyframe_has_a_place_for_a_standing_object_and_one_for_a_companion():
    keyframe = Keyframe(scenery(0), np.array([100.0, 100, 12, 12]), target_pixels=32)
    box = np.array([200.0, 50, 12, 12])
    close(keyframe.places_of(box), [box])
    keyframe.move_with(CameraStep(np.array([-30.0, 0])))
    close(keyframe.places_of(box), [[230, 50, 12, 12], box])


def test_a_target_that_returns_near_a_look_alike_is_not_taken_for_it():
    twin, returned = (200, 100), (182, 100)
    frames = [frame((60, 100), (*twin, SIDE - 1))] * 6 + [frame((*twin, SIDE - 1), returned)] * 12
    (result,) = tracked(frames, [(60, 100)])[-1]
    assert not result.lost
    close(result.box[:2], returned, 1)


@pytest.mark.parametrize("identity", [False, True])
def test_a_look_alike_that_outshines_the_target_does_not_take_it_over(identity):
    frames = [frame((100, 100), (119, 100, 8))] * 3 + [frame((100, 100, 9), (116, 100))] * 3
    x = tracked(frames, [(100, 100)], identity)[-1][0].box[0]
    assert (x < 105) == identity


@pytest.mark.parametrize("identity", [False, True])
@pytest.mark.parametrize("speeds", [(2, -2), (3, -1), (3, 0)])
def test_two_ids_that_cross_stay_two_objects(speeds, identity):
    paths = [[(150 + speed * step, 100) for speed in speeds] for step in range(-16, 17)]
    results = tracked([frame(first, (*second, SIDE - 1)) for first, second in paths], paths[0], identity)
    errors = np.abs([result.box[:2] for result in results[-1]] - np.array(paths[-1]))
    assert (errors.max() < 3) == identity


@pytest.mark.parametrize(("peak", "is_claimed"), [(0.45, False), (0.99, True)])
def test_another_scene_needs_stronger_evidence(peak, is_claimed):
    frames = [frame((100, 100))] * 3 + [frame((102, 100), background=scenery(1, low=120))] * 3
    results = [result for (result,) in tracked(frames, [(100, 100)], peak=peak)]
    assert [not result.lost for result in results] == [True] * 3 + [is_claimed] * 3


@pytest.mark.parametrize(
    ("place", "peak", "is_claimed"),
    [((302, 110), 0.4, False), ((302, 110), 0.95, True), ((150, 60), 0.5, False), ((150, 60), 0.95, True)],
)
def test_a_target_that_left_needs_stronger_evidence(place, peak, is_claimed):
    frames = [frame((x, 100)) for x in range(284, 308, 4)] + [frame()] * 3 + [frame(place)] * 12
    results = [result for (result,) in tracked(frames, [(284, 100)], peak=peak)]
    assert not any(result.lost for result in results[:6])
    assert results[-1].lost != is_claimed


def test_the_box_follows_a_target_that_returns_too_faintly_to_be_claimed():
    leaving = [frame((x, 100)) for x in range(284, 308, 4)]
    returning = [frame((x, 100)) for x in range(304, 240, -4)]
    (result,) = tracked(leaving + [frame()] * 3 + returning, [(284, 100)], peak=0.4)[-1]
    assert result.lost
    close(result.box[:2], [244, 100], 1)


def test_a_target_that_a_cut_hides_near_an_edge_has_not_left_there():
    leaving = [frame((x, 100)) for x in range(284, 308, 4)]
    elsewhere = [frame(background=scenery(1, low=120))] * 3
    (result,) = tracked(leaving + elsewhere + [frame((150, 60))] * 12, [(284, 100)], peak=0.6)[-1]
    assert not result.lost


def test_a_cut_back_to_the_first_scene_needs_no_stronger_evidence():
    elsewhere = [frame((100, 100), background=scenery(1, low=120))] * 8
    frames = [frame((100, 100))] * 3 + elsewhere + [frame((100, 100))] * 2
    confidences = [result.confidence for (result,) in tracked(frames, [(100, 100)], peak=0.8)]
    assert confidences[3] < confidences[2]
    close(confidences[-1], confidences[2], 1e-3)  # it also holds how near the box is to the prediction


def test_a_cut_back_to_a_scene_whose_light_has_drifted_needs_no_stronger_evidence():
    drifting = [frame((100, 100), background=scenery(0, low)) for low in range(0, 80, 2)]
    elsewhere = [frame(background=scenery(1, low=130) // [1, 2, 4, 1, 2, 4]).astype(np.uint8)] * 3
    (result,) = tracked(drifting + elsewhere + drifting[-1:] * 2, [(100, 100)], peak=0.6)[-1]
    assert not result.lost


def test_a_target_that_vanishes_far_from_an_edge_needs_no_stronger_evidence():
    frames = [frame((x, 100)) for x in range(184, 208, 4)] + [frame()] * 3 + [frame((206, 100))]
    assert not tracked(frames, [(184, 100)], peak=0.4)[-1][0].lost


def test_two_ids_that_begin_on_one_object_both_follow_it():
    results = tracked([frame((100 + 3 * step, 100)) for step in range(10)], [(100, 100), (101, 101)])
    assert not any(result.lost for both in results for result in both)
    close([result.box[:2] for result in results[-1]], [[127, 100]] * 2, 1)


def test_a_target_that_stays_half_over_the_border_is_not_lost():
    frames = [frame((x, 100)) for x in range(298, 315, 4)] + [frame((314, 100))] * 20
    assert not any(result.lost for (result,) in tracked(frames, [(298, 100)], peak=0.4))


def test_two_that_walk_side_by_side_keep_their_ids_while_the_camera_pans():
    wide = np.tile(scenery(0), (1, 2, 1))
    pans = np.cumsum(np.random.default_rng(0).integers(0, 9, 30))
    corners = [[(170 + 3 * step - pan, 100), (186 + 3 * step - pan, 100)] for step, pan in enumerate(pans)]
    frames = [frame(*both, background=wide[:, pan : pan + 320]) for both, pan in zip(corners, pans, strict=True)]
    results = tracked(frames, corners[0])
    close([[result.box[:2] for result in both] for both in results], corners, 2)


def test_a_targets_memory_does_not_grow_with_the_frame():
    image = cv2.resize(scenery(0), (3840, 2160))
    target = Target(Slot(Spotter(), 0), config.Model(), config.Test(cautious=True))
    tracemalloc.start()
    run_alone(target.start(image, [2000, 1000, 40, 40]))
    run_alone(target.step(image))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < image.nbytes / 10


@pytest.mark.parametrize("seed", range(10))
def test_the_flow_is_the_shift_of_the_pixels(seed):
    rng = np.random.default_rng(seed)
    shift = rng.integers(-5, 6, 2)
    box = np.array([*rng.uniform(60, 150, 2), *rng.uniform(25, 60, 2)])
    moved = np.roll(scenery(seed), shift[::-1], (0, 1))
    close(Flow(scenery(seed), box, slice(0, 6)).shift_in(moved // 2), shift, 0.7)


def test_the_motion_is_the_textbook_kalman_filter():
    motion = Motion(np.array([0.0, 0, 10, 10]))
    state, covariance = np.array([5.0, 0]), motion.covariance
    forward = np.array([[1.0, 1], [0, 1]])
    for x in np.random.default_rng(0).normal(2, 1, 20).cumsum():
        motion = motion.predicted(CameraStep(np.array([0.5, 0])))
        motion.observe(np.array([x, 0, 10, 10]))
        state = forward @ state + [0.5, 0]
        covariance = forward @ (covariance + np.diag([0, ACCELERATION**2])) @ forward.T
        gain = covariance[:, 0] / (covariance[0, 0] + BOX_ERROR**2)
        state = state + gain * (x + 5 - state[0])
        covariance = (np.eye(2) - np.outer(gain, [1, 0])) @ covariance
        close([motion.box[0] + 5, motion.velocity[0]], state)


def test_a_cut_between_two_scenes_of_one_layout_is_seen_and_a_change_of_light_is_none():
    def scene(seed, tint):
        details = cv2.resize(np.random.default_rng(seed).normal(0, 12, (40, 53)), (320, 240))
        sky_over_ground = np.linspace(190, 70, 240)[:, None]
        return ((sky_over_ground + details)[..., None] * tint).clip(0, 255).astype(np.uint8)

    assert CameraMotion(scene(0, [1, 1, 1]), slice(0, 3)).step(scene(1, [1, 0.7, 0.4])).is_cut
    assert not CameraMotion(scene(0, [1, 1, 1]), slice(0, 3)).step(scene(0, [1, 0.7, 0.4])).is_cut
