"""The perturbations that self-training methods learn from. One set of draws serves a whole batch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

Augment = Callable[[Tensor, torch.Generator], Tensor]


def default_augment(x: Tensor, logits: Tensor) -> Augment:
    """Geometry may change only for a classifier, and colours mean something only in images from 0 to 1."""
    is_image = x.ndim == 4 and x.shape[1] == 3 and min(x.shape[2:]) > 4 and bool(((x >= 0) & (x <= 1)).all())
    return strong_augment if is_image and logits.ndim == 2 else jitter


def jitter(x: Tensor, generator: torch.Generator) -> Tensor:
    """Gain and contrast, for inputs of any kind."""
    gain, contrast = _uniform(generator, 0.6, 1.4), _uniform(generator, 0.7, 1.3)
    return gain * torch.lerp(x.mean(list(range(1, x.ndim)), keepdim=True), x, contrast)


def photometric(images: Tensor, generator: torch.Generator) -> Tensor:
    """Brightness, contrast, saturation, hue and gamma in random order, on N × 3 × H × W from 0 to 1."""
    from torchvision.transforms.v2 import functional as colors  # slow to import, and most methods never need it

    changes = [
        (colors.adjust_brightness, 0.6, 1.4),
        (colors.adjust_contrast, 0.7, 1.3),
        (colors.adjust_saturation, 0.5, 1.5),
        (colors.adjust_hue, -0.06, 0.06),
        (lambda x, exponent: x.clamp(1e-8, 1) ** exponent, 0.7, 1.3),
    ]
    images = images.clamp(0, 1).contiguous()
    for index in torch.randperm(len(changes), generator=generator).tolist():
        change, low, high = changes[index]
        images = change(images, _uniform(generator, low, high))
    return images


def strong_augment(images: Tensor, generator: torch.Generator) -> Tensor:
    """The recipe that CoTTA, RoTTA and TRIBE share: colours, an affine warp, blur, a flip and noise."""
    changed = _blur(_warp(photometric(images, generator), generator, margin=2), _uniform(generator, 0.001, 0.5))
    if _uniform(generator, 0, 1) < 0.5:
        changed = changed.flip(3)
    changed = changed + 0.005 * torch.randn(changed.shape, generator=generator).to(changed)
    return torch.empty_like(images).copy_(changed.clamp(0, 1))


def _warp(images: Tensor, generator: torch.Generator, margin: int) -> Tensor:
    """Sampling with a repeated border gives the centre of the padded, warped image without making the rest."""
    height, width = images.shape[2:]
    angle, scale = math.radians(_uniform(generator, -15, 15)), _uniform(generator, 0.9, 1.1)
    shift_x, shift_y = (_uniform(generator, -1, 1) * 2 * side / 16 for side in (width, height))
    x = torch.arange(-margin, width + margin).to(images)[None] + 0.5 - width / 2 - shift_x
    y = torch.arange(-margin, height + margin).to(images)[:, None] + 0.5 - height / 2 - shift_y
    cos, sin = math.cos(angle) / scale, math.sin(angle) / scale
    grid = torch.stack([(cos * x + sin * y) * 2 / width, (cos * y - sin * x) * 2 / height], -1)
    planes = images.reshape(1, -1, height, width)
    warped = functional.grid_sample(planes, grid[None], padding_mode="border", align_corners=False)
    return warped.view(*images.shape[:2], *grid.shape[:2])


def _blur(images: Tensor, sigma: float) -> Tensor:
    """A 5 × 5 Gaussian that uses up the margin."""
    taps = torch.softmax(-(torch.arange(-2.0, 3.0) ** 2) / (2 * sigma**2), 0).tolist()
    for axis in (2, 3):
        length = images.shape[axis] - 4
        blurred = images.narrow(axis, 0, length) * taps[0]
        for offset in range(1, 5):
            blurred.add_(images.narrow(axis, offset, length), alpha=taps[offset])
        images = blurred
    return images


def _uniform(generator: torch.Generator, low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand((), generator=generator))
