"""The perturbations that self-training methods learn from. One set of draws serves a whole batch."""

import contextlib
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

Augment = Callable[[Tensor, torch.Generator], Tensor]


def default_augment(x: Tensor, logits: Tensor) -> Augment:
    """The augmentation that suits an input: the strong one for a classifier of images from 0 to 1, else `jitter`."""
    has_image_shape = x.ndim == 4 and x.shape[1] == 3 and min(x.shape[2:]) > 4
    is_image = has_image_shape and bool(((x >= 0) & (x <= 1)).all())
    return strong_augment if is_image and logits.ndim == 2 else jitter


def jitter(x: Tensor, generator: torch.Generator) -> Tensor:
    """Gain and contrast, for inputs of any kind."""
    gain, contrast = _uniform(generator, 0.6, 1.4), _uniform(generator, 0.7, 1.3)
    return gain * torch.lerp(x.mean(list(range(1, x.ndim)), keepdim=True), x, contrast)


def photometric(images: Tensor, generator: torch.Generator) -> Tensor:
    """Brightness, contrast, saturation, hue and gamma, on N × 3 × H × W from 0 to 1."""
    from torchvision.transforms import v2  # slow to import, and most methods never need it

    with _drawing_from(generator):
        changed = v2.ColorJitter(0.4, 0.3, 0.5, 0.06)(images.clamp(0, 1).contiguous())
    return changed.clamp(1e-8, 1) ** _uniform(generator, 0.7, 1.3)


def strong_augment(images: Tensor, generator: torch.Generator) -> Tensor:
    """The recipe that CoTTA, RoTTA and TRIBE share: colours, an affine warp, blur, a flip and noise."""
    from torchvision.transforms import v2

    size = list(images.shape[2:])
    # The recipe pads each side by half. A quarter is faster, and gives the same shifts of up to an eighth.
    changes = [
        v2.Pad([size[1] // 4, size[0] // 4], padding_mode="edge"),
        v2.RandomAffine(15, (1 / 12, 1 / 12), (0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR),
        v2.CenterCrop(size),
        v2.GaussianBlur(5, (0.001, 0.5)),
        v2.RandomHorizontalFlip(),
    ]
    colored = photometric(images.float(), generator)
    with _drawing_from(generator), torch.autocast(images.device.type, enabled=False):
        changed = v2.Compose(changes)(colored)
        noise = torch.randn_like(changed, device="cpu").to(changed.device)  # a GPU has a generator of its own
        return torch.empty_like(images).copy_((changed + 0.005 * noise).clamp(0, 1))


@contextlib.contextmanager
def _drawing_from(generator: torch.Generator) -> Iterator[None]:
    """Makes torchvision draw from `generator`, and leaves the global one as the host had it."""
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(generator.get_state())
        yield
        generator.set_state(torch.get_rng_state())


def _uniform(generator: torch.Generator, low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand((), generator=generator))
