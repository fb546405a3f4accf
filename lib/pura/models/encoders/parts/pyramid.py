"""What the convolutional backbones share: three levels of features, brought to one stride."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDES = 4, 8, 16
_CPU_CHUNK_PIXELS = 4 * 128 * 128


class Pyramid(nn.Module):
    """A backbone with feature maps at strides 4, 8 and 16."""

    channels: int  # of all three together
    fine_channels: int  # of the one at stride 4

    def levels(self, images: Tensor) -> list[Tensor]:
        """The three feature maps of N × 3 × H × W images, the finest first."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """All levels joined by channel at stride 8, and the finest as it is."""
        images = images.contiguous(memory_format=torch.channels_last)
        chunk = max(2, _CPU_CHUNK_PIXELS // (images.shape[2] * images.shape[3]))
        is_training = torch.is_grad_enabled() and next(self.parameters()).requires_grad
        if images.is_cuda or is_training or images.shape[0] <= chunk:
            return self._joined(images)
        # A few images at a time stay in the processor's cache.
        all_joined, all_fine = zip(*map(self._joined, images.split(chunk)), strict=True)
        return torch.cat(all_joined), torch.cat(all_fine)

    def _joined(self, images: Tensor) -> tuple[Tensor, Tensor]:
        fine, middle, coarse = self.levels(images)
        # A padded convolution centres cell k on pixel k × stride, so coarse cells coincide with the even middle ones.
        side = middle.shape[-1]
        coarse = functional.pad(coarse, (0, 1, 0, 1), mode="replicate")
        coarse = functional.interpolate(coarse, side + 1, mode="bilinear", align_corners=True)[..., :side, :side]
        return torch.cat([functional.avg_pool2d(fine, 3, 2, 1, count_include_pad=False), middle, coarse], 1), fine
