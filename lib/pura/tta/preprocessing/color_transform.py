"""A colour transform, and its fit between two small pictures of one scene."""

import cmath
import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from pura.tta.preprocessing.light import GREY_LEVELS, MOST_GAIN, quantiles_of

_UNCLIPPED = (3, 3, 3), (252, 252, 252)
_CLIPPED_WEIGHT = 0.05
_RIDGE = 2.0  # squared grey levels of noise, which pull the matrix towards a plain gain
_ROBUST_ROUNDS = 2
_FLATTEST = 0.5  # a tone curve's least slope, as a fraction of its overall gain
_SHADING_SIGMA = 2.5  # in pixels of the fitted pictures
_SHADING_STEPS = 16  # of a stored gain, for each unit
# From RGB to brightness and two colour differences, in whose plane a change of hue is a rotation.
_TO_OPPONENTS = np.array([[0.299, 0.587, 0.114], [0.707, 0, -0.707], [-0.408, 0.816, -0.408]])
_FROM_OPPONENTS = np.linalg.inv(_TO_OPPONENTS)
_MOST_SATURATION = 4  # the colours' gain, as a multiple of the brightness's


@dataclass
class Shading:
    """A gain and an offset that vary slowly across the frame, as small H × W maps. All channels share them."""

    gain: np.ndarray
    offset: np.ndarray
    _layers: dict[tuple[int, ...], list[np.ndarray]] = field(default_factory=dict)  # by the image's shape

    def __call__(self, image: np.ndarray) -> np.ndarray:
        if image.shape not in self._layers:
            self._layers[image.shape] = [self._layer(values, image.shape) for values in self._in_three_steps()]
        veil, gain, lift = self._layers[image.shape]
        return cv2.add(cv2.multiply(cv2.subtract(image, veil), gain, scale=1 / _SHADING_STEPS), lift)

    def _in_three_steps(self) -> list[np.ndarray]:
        """What to subtract, multiply by and add, so that no step leaves the range of uint8."""
        return [np.maximum(-self.offset, 0) / self.gain, self.gain * _SHADING_STEPS, np.maximum(self.offset, 0)]

    @staticmethod
    def _layer(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        layer = cv2.resize(cv2.convertScaleAbs(values), (shape[1], shape[0]))
        return cv2.cvtColor(layer, cv2.COLOR_GRAY2RGB)


@dataclass
class ColorTransform:
    """Shading, then an affine map of the colours, then a tone curve for each channel. It maps RGB images in uint8."""

    shading: Shading | None
    matrix: np.ndarray  # 3 × 4
    curves: np.ndarray | None = None  # 256 × 1 × 3 in uint8

    def __call__(self, image: np.ndarray) -> np.ndarray:
        mixed = cv2.transform(self.shading(image) if self.shading else image, self.matrix)
        return mixed if self.curves is None else cv2.LUT(mixed, self.curves)

    def restore_quantiles(self, image: np.ndarray, wanted: np.ndarray) -> None:
        """Sets the tone curves so that `image` gets the `wanted` quantiles. A regression alone loses contrast."""
        self.curves = None
        self.curves = cv2.convertScaleAbs(_matching_curves(quantiles_of(self(image)), wanted).clip(0))[:, None]


def fit_adjustment(source: np.ndarray, goal: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """The 3 × 4 affine map that changes only brightness, contrast, saturation and hue.

    The hue turns towards the aligned picture `goal`. The other three become those of the picture `steady`, so that
    their errors cannot add up from frame to frame.
    """
    (brightness, colors), (_, goal_colors), (steady_brightness, steady_colors) = map(_opponents, (source, goal, steady))
    gain = min(math.sqrt((steady_brightness.var() + 0.1) / (brightness.var() + 0.1)), MOST_GAIN)
    saturation = math.sqrt((_mean_square(steady_colors) + 4) / (_mean_square(colors) + 4 / max(gain, 1)))
    turn = cmath.rect(min(saturation, _MOST_SATURATION * gain), cmath.phase(np.vdot(colors, goal_colors)))
    linear = np.array([[gain, 0, 0], [0, turn.real, -turn.imag], [0, turn.imag, turn.real]])
    offset = steady_brightness.mean() - gain * brightness.mean()
    return np.column_stack([_FROM_OPPONENTS @ linear @ _TO_OPPONENTS, np.full(3, offset)])


def fit_matrix(source: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Any 3 × 4 affine map from one picture's colours to another's, by robust ridge regression.

    Clipped pixels count for little, and so do those that the map does not explain, such as a moving object's.
    """
    inputs = source.reshape(-1, 3).astype(np.float32)
    outputs = goal.reshape(-1, 3).astype(np.float32)
    is_whole = cv2.bitwise_and(cv2.inRange(source, *_UNCLIPPED), cv2.inRange(goal, *_UNCLIPPED))
    prior = np.where(is_whole.reshape(-1, 1), np.float32(1), np.float32(_CLIPPED_WEIGHT))
    plain_gain = min((outputs.std() + 1) / (inputs.std() + 1), MOST_GAIN) * np.eye(3)
    design = np.column_stack([inputs, np.ones(len(inputs), np.float32)]).astype(float)
    ridge = np.diag([_RIDGE, _RIDGE, _RIDGE, 0])
    weights = prior
    for _ in range(_ROBUST_ROUNDS):
        weighted = design * (weights / weights.sum())
        matrix = np.linalg.solve(weighted.T @ design + ridge, weighted.T @ outputs + ridge[:, :3] @ plain_gain)
        errors = np.square((design @ matrix).clip(0, 255) - outputs) @ np.ones((3, 1))
        weights = prior / (1 + errors / (errors.mean() + 1))
    return matrix.T


def fit_shading(source: np.ndarray, goal: np.ndarray) -> Shading:
    """The shading that gives one picture the local brightness and contrast of another."""
    x, y = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(np.float32) for picture in (source, goal))
    moments = cv2.GaussianBlur(cv2.merge([x, y, x * x, y * y]), (0, 0), _SHADING_SIGMA)
    mean_x, mean_y, square_x, square_y = cv2.split(moments)
    # Where a picture is flat, its contrast says nothing, and the gain falls back on the overall one.
    overall = np.float32((y.var() + 1) / (x.var() + 1))
    gain = np.sqrt((np.abs(square_y - mean_y**2) + 4 * overall) / (np.abs(square_x - mean_x**2) + 4))
    gain = gain.clip(1 / 4, MOST_GAIN - 1)
    return Shading(gain, mean_y - gain * mean_x)


def _opponents(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's brightness, and its colour as a complex number."""
    brightness, first, second = _TO_OPPONENTS @ picture.reshape(-1, 3).T
    return brightness, first + 1j * second


def _mean_square(colors: np.ndarray) -> float:
    return float(np.vdot(colors, colors).real) / len(colors)


def _matching_curves(quantiles: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each channel, the piecewise linear curve that takes `quantiles` to `wanted`, as 256 × channels."""
    gains = np.minimum((wanted.std(0) + 1) / (quantiles.std(0) + 1), MOST_GAIN)
    # Each step gets one more grey level, so that equal quantiles give no vertical line.
    runs = np.diff(quantiles, axis=0) + 1
    # A flat step would wipe out the target's detail.
    rises = (np.diff(wanted, axis=0) + 1).clip(_FLATTEST * gains * runs, MOST_GAIN * runs)
    # Beyond the outer quantiles, a curve goes on at the overall gain.
    far = np.full_like(gains, 256)
    xs = np.vstack([0 * far, far, runs, far]).cumsum(0)
    ys = np.vstack([0 * far, gains * far, rises, gains * far]).cumsum(0)
    xs += quantiles.mean(0) - xs[1:-1].mean(0)
    ys += wanted.mean(0) - ys[1:-1].mean(0)
    return np.stack([np.interp(GREY_LEVELS[:, 0], x, y) for x, y in zip(xs.T, ys.T, strict=True)], 1)
