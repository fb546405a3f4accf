"""The paper's encoder, extended to video that has only one stream."""

import torch
from torch import Tensor
from torch.nn import functional

from pura.models.encoders.vit import VitEncoder
from pura.models.features import Features, Template


class AnyStreamVitEncoder(VitEncoder):
    """On two streams this is `VitEncoder`, with the same weights.

    A lone stream passes the backbone by itself, at half the cost, and feeds both inputs of the fusion layer.
    """

    takes_any_streams = True

    def embed(self, crop: Tensor, size: Tensor, present: Tensor | None = None) -> Template:
        return super().embed(crop, size)._replace(present=present)

    def forward(self, first: Template, online: Template, search: Tensor) -> Features:
        if first.present is not None:
            return self._forward_mixed(first, online, search, is_pair=first.present[:, 1])
        return super().forward(first, online, search)

    def _forward_mixed(self, first: Template, online: Template, search: Tensor, is_pair: Tensor) -> Features:
        """Encodes a training batch of pairs and lone streams.

        A sample with one stream fills channels 0 to 2, and its channels 3 to 5 are zero.
        """
        rows, templates, maps = [], [], []
        for streams, chosen in ((1, ~is_pair), (2, is_pair)):
            if not chosen.any():
                continue
            own = [Template(each.tokens[chosen, :streams], each.size[chosen, :streams]) for each in (first, online)]
            group_templates, group_maps = self.encode(own[0], own[1], search[chosen, : 3 * streams])
            rows.append(chosen.nonzero()[:, 0])
            templates.append(_as_two_streams(group_templates))
            maps.append(_as_two_streams(group_maps))
        order = torch.cat(rows).argsort()
        all_maps = torch.cat(maps)[order]
        second = torch.where(is_pair[:, None, None, None], all_maps[:, 1], all_maps[:, 0])
        fused = self.fuse(torch.stack([all_maps[:, 0], second], 1))
        return Features(fused, all_maps, torch.cat(templates)[order], None)


def _as_two_streams(features: Tensor) -> Tensor:
    """Pads axis 1 with zeros to a length of 2."""
    later_axes = [0, 0] * (features.ndim - 2)
    return functional.pad(features, [*later_axes, 0, 2 - features.shape[1]])
