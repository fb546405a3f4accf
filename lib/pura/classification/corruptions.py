"""CIFAR-C's corruptions at severity 5 (Hendrycks and Dietterich, ICLR 2019), for clean images.

Each takes H × W × 3 from 0 to 1. The constants are in pixels, and are meant for 32 × 32.
"""

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

# In the order of the published streams.
DOMAINS = (
    *("motion_blur", "snow", "fog", "shot_noise", "defocus_blur", "contrast", "zoom_blur", "brightness", "frost"),
    *("elastic_transform", "glass_blur", "gaussian_noise", "pixelate", "jpeg_compression", "impulse_noise"),
)


def corrupt(image: np.ndarray, domain: str, rng: Generator) -> np.ndarray:
    """Corrupts a uint8 image. The result is truncated as in the published files."""
    return _to_bytes(RECIPES[domain](image / 255, rng))


def gaussian_noise(x: np.ndarray, rng: Generator) -> np.ndarray:
    return x + rng.normal(0, 0.1, x.shape)


def shot_noise(x: np.ndarray, rng: Generator) -> np.ndarray:
    return rng.poisson(50 * x) / 50


def impulse_noise(x: np.ndarray, rng: Generator) -> np.ndarray:
    return np.where(rng.random(x.shape) < 0.07, rng.integers(0, 2, x.shape), x)


def defocus_blur(x: np.ndarray, rng: Generator) -> np.ndarray:
    # At radius 1.5 the disk is a 3 × 3 box, and smoothing it with sigma 0.1 changes nothing.
    return cv2.blur(x, (3, 3))


def glass_blur(x: np.ndarray, rng: Generator) -> np.ndarray:
    x = _to_bytes(_smooth(x, 0.4)) / 255
    rows, columns = np.mgrid[2 : x.shape[0], 2 : x.shape[1]]
    for _ in range(2):
        # A sweep from the far corner only ever reads pixels that it has not written yet.
        up, left = rng.integers(0, 2, (2, *rows.shape))
        x[2:, 2:] = x[rows - up, columns - left]
    return _smooth(x, 0.4)


def motion_blur(x: np.ndarray, rng: Generator) -> np.ndarray:
    return _streak(x, 9, 2.5, rng.uniform(-45, 45))


def zoom_blur(x: np.ndarray, rng: Generator) -> np.ndarray:
    return np.mean([x, *(_zoom(x, 1 + step / 100) for step in range(26))], 0)


def snow(x: np.ndarray, rng: Generator) -> np.ndarray:
    flakes = _zoom(rng.normal(0.3, 0.3, x.shape[:2]), 1.25)
    layer = _streak((flakes * (flakes >= 0.65)).clip(0, 1), 14, 12, rng.uniform(-135, -45))[..., None]
    grey = (x @ [0.299, 0.587, 0.114])[..., None]
    return 0.8 * x + 0.2 * np.maximum(x, 1.5 * grey + 0.5) + layer + layer[::-1, ::-1]


def fog(x: np.ndarray, rng: Generator) -> np.ndarray:
    clouds = _diamond_square(2 ** (max(*x.shape[:2], 2) - 1).bit_length(), rng)[: x.shape[0], : x.shape[1], None]
    return (x + 1.5 * clouds) * x.max() / (x.max() + 1.5)


def frost(x: np.ndarray, rng: Generator) -> np.ndarray:
    """An approximation: the recipe blends in photographs of frost, and these panes are drawn."""
    pane = _frosted_pane(int(rng.integers(5)))
    rows, columns = ((rng.integers(len(pane)) + np.arange(side)) % len(pane) for side in x.shape[:2])
    return 0.75 * x + 0.45 * pane[rows[:, None], columns]


def brightness(x: np.ndarray, rng: Generator) -> np.ndarray:
    value = x.max(2, keepdims=True)
    return np.where(value > 0, x / value.clip(1e-9), 1) * np.minimum(value + 0.3, 1)


def contrast(x: np.ndarray, rng: Generator) -> np.ndarray:
    mean = x.mean((0, 1))
    return mean + 0.15 * (x - mean)


def elastic_transform(x: np.ndarray, rng: Generator) -> np.ndarray:
    size = x.shape[1], x.shape[0]
    points = np.array(size) // 2 + 10 * np.array([[1, 1], [1, -1], [-1, -1]])
    moved = points + rng.uniform(-0.96, 0.96, points.shape)
    matrix = cv2.getAffineTransform(points.astype(np.float32), moved.astype(np.float32))
    warped = cv2.warpAffine(x, matrix, size, borderMode=cv2.BORDER_REFLECT_101)
    field = 3.2 * _smooth(rng.uniform(-1, 1, (*x.shape[:2], 2)), 0.96, cv2.BORDER_REFLECT)
    columns, rows = (np.stack(np.meshgrid(*map(np.arange, size))) + field.transpose(2, 0, 1)).astype(np.float32)
    return cv2.remap(warped, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def pixelate(x: np.ndarray, rng: Generator) -> np.ndarray:
    image = Image.fromarray(_to_bytes(x))
    small = image.resize((max(image.width * 20 // 32, 1), max(image.height * 20 // 32, 1)), Image.Resampling.BOX)
    return np.asarray(small.resize(image.size, Image.Resampling.BOX)) / 255


def jpeg_compression(x: np.ndarray, rng: Generator) -> np.ndarray:
    encoded = cv2.imencode(".jpg", _to_bytes(x)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 40])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1] / 255


RECIPES: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    recipe.__name__: recipe
    for recipe in (
        *(motion_blur, snow, fog, shot_noise, defocus_blur, contrast, zoom_blur, brightness, frost),
        *(elastic_transform, glass_blur, gaussian_noise, pixelate, jpeg_compression, impulse_noise),
    )
}


def _to_bytes(x: np.ndarray) -> np.ndarray:
    return (x.clip(0, 1) * 255 + 1e-6).astype(np.uint8)


def _smooth(x: np.ndarray, sigma: float, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    return cv2.GaussianBlur(x, (0, 0), sigma, borderType=border)


def _zoom(x: np.ndarray, factor: float) -> np.ndarray:
    height, width = x.shape[:2]
    return cv2.warpAffine(x, cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, factor), (width, height))


def _streak(x: np.ndarray, radius: int, sigma: float, degrees: float) -> np.ndarray:
    """A Gaussian blur along a line, to one side only."""
    steps = np.arange(2 * radius + 1)
    reach = steps[-1]
    angle = np.radians(degrees)
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1))
    rows, columns = (reach + np.round(steps * part).astype(int) for part in (np.sin(angle), np.cos(angle)))
    np.add.at(kernel, (rows, columns), np.exp(-(steps**2) / (2 * sigma**2)))
    return cv2.filter2D(x, -1, kernel / kernel.sum(), borderType=cv2.BORDER_REPLICATE)


@functools.cache
def _frosted_pane(seed: int, side: int = 128) -> np.ndarray:
    """Feathery crystals on an uneven, bluish haze, drawn at four times the size."""
    rng = np.random.default_rng(seed)
    crystals = np.zeros((4 * side, 4 * side))
    for _ in range(3 * side):
        root = rng.uniform(0, 4 * side, 2)
        angle = rng.uniform(0, 2 * np.pi)
        length = rng.uniform(15, 70)
        stem = length * np.array([np.cos(angle), np.sin(angle)])
        shade = rng.uniform(0.3, 1)
        needles = [(root, root + stem)]
        for along in rng.uniform(0, 1, 8):
            turn, start = angle + rng.choice([-1, 1]) * np.pi / 3, root + along * stem
            needles.append((start, start + (1 - along) * length / 3 * np.array([np.cos(turn), np.sin(turn)])))
        cv2.polylines(crystals, list(np.array(needles, np.int32)), False, [shade], 2)
    ice = cv2.resize(crystals, (side, side), interpolation=cv2.INTER_AREA)[..., None]
    haze = (0.3 + 0.45 * _diamond_square(side, rng))[..., None] * [0.8, 0.92, 1]
    return haze + (1 - haze) * ice


def _diamond_square(side: int, rng: Generator) -> np.ndarray:
    """A fractal from 0 to 1 that wraps around. Each round doubles its side."""
    heights = np.zeros((1, 1))
    amplitude = 1.0

    def between(total: np.ndarray) -> np.ndarray:
        return total / 4 + rng.uniform(-amplitude, amplitude, total.shape)

    while len(heights) < side:
        across = heights + np.roll(heights, -1, 1)
        down = heights + np.roll(heights, -1, 0)
        centers = between(across + np.roll(across, -1, 0))
        finer = np.empty((2 * len(heights), 2 * len(heights)))
        finer[::2, ::2], finer[1::2, 1::2] = heights, centers
        finer[::2, 1::2] = between(across + centers + np.roll(centers, 1, 0))
        finer[1::2, ::2] = between(down + centers + np.roll(centers, 1, 1))
        heights = finer
        amplitude = amplitude / 1.75**2
    return (heights - heights.min()) / np.ptp(heights)
