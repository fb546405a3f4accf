"""What cameras and light do to one modality's images. All take and give uint8 RGB."""

import cv2
import numpy as np

_LEVELS = np.arange(256, dtype=np.float32)


def brighten(image: np.ndarray, factor: float) -> np.ndarray:
    """The image times a factor."""
    return cv2.convertScaleAbs(image, alpha=factor)


def change_camera(images: list[np.ndarray], rng: np.random.Generator, thermal: bool) -> list[np.ndarray]:
    """Gives all of a sample's crops the look of another camera: tone curve, polarity or colours, and resolution."""
    curve = 255 * (_LEVELS / 255) ** np.exp(rng.normal(-0.25, 0.3))
    if thermal and rng.random() < 0.12:
        curve = 255 - curve
    images = [_through(image, curve) for image in images]
    if not thermal:
        saturation = rng.uniform(0, 1.6)
        hue = rng.uniform(-0.5, 0.5) * (rng.random() < 0.3)
        images = [recolor(image, saturation, hue) for image in images]
    blur = rng.uniform(0.3, 1.8 if thermal else 1.2) * (rng.random() < 0.45)
    return [_blurred(image, blur * rng.uniform(0.7, 1.3), rng) for image in images]


def relight(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """New exposure, contrast and colour. At strength 1 the factors reach a quarter and four."""
    gain, contrast, saturation = np.exp(rng.uniform(-1, 1, 3) * np.log(4) * strength)
    pivot = min(gain * cv2.mean(image)[1], 255) * np.exp(rng.normal(0, 0.15 * strength))
    lit = _through(image, (np.minimum(gain * _LEVELS, 255) - pivot) * contrast + pivot)
    return recolor(lit, saturation, rng.uniform(-0.4, 0.4) * strength**2)


def recolor(image: np.ndarray, saturation: float, hue: float) -> np.ndarray:
    """Scale the colours' distance from grey, and turn them about it by `hue` turns."""
    grey = np.full((3, 3), 1 / 3)
    turn = cv2.Rodrigues(np.full(3, 2 * np.pi * hue / np.sqrt(3)))[0]
    return cv2.transform(image, grey + saturation * (turn - grey))


def wash_out(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Darkness, glare or smoke: next to nothing is left of the scene."""
    faint = _through(image, (_LEVELS - 128) * rng.uniform(0, 0.04) + rng.uniform(0, 255))
    return cv2.GaussianBlur(faint, (0, 0), 2)


def add_noise(image: np.ndarray, rng: np.random.Generator, thermal: bool, most: float = 4) -> np.ndarray:
    """The image with Gaussian grain of up to `most` grey levels."""
    side = int(image.shape[0] / rng.uniform(1, 2.5))
    grain = rng.standard_normal((side, side, 1 if thermal else 3), np.float32) * np.float32(rng.uniform(0, most))
    return (image + np.atleast_3d(cv2.resize(grain, image.shape[:2]))).clip(0, 255).astype(np.uint8)


def shift(image: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """The image moved by x and y pixels."""
    return cv2.warpAffine(image, np.column_stack([np.eye(2), offset]), image.shape[:2], borderMode=cv2.BORDER_REPLICATE)


def _blurred(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    motion = rng.uniform(0, 2.5) * (rng.random() < 0.12)
    return cv2.GaussianBlur(image, (0, 0), sigma + motion + 0.01, sigmaY=sigma + 0.01) if sigma or motion else image


def _through(image: np.ndarray, curve: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, curve.clip(0, 255).round().astype(np.uint8))
