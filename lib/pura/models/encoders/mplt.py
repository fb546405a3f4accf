"""MPLT (Luo et al., 2023): each stream prompts the other before every block."""

import torch
from torch import Tensor, nn

from pura.config import Model
from pura.models.encoders.ostrack import SeparateStreamsVit
from pura.models.encoders.vit import side_by_side
from pura.models.encoders.vit_base import layer_norm
from pura.models.features import Template, conv_bn_relu
from pura.models.tokens import Tokens, as_map


class ChannelGate(nn.Module):
    """Weighs the channels of B × cells × width tokens by their mean and their maximum over the cells."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, width // 8, bias=False)
        self.fc2 = nn.Linear(width // 8, width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = torch.stack([tokens.mean(1), tokens.amax(1)], 1)
        return tokens * self.fc2(self.fc1(pooled).relu()).sum(1, keepdim=True).sigmoid()


class CellGate(nn.Module):
    """Weighs the cells of B × cells × width tokens by their mean and their maximum over the channels."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = as_map(torch.stack([tokens.mean(2), tokens.amax(2)], 2)).permute(0, 3, 1, 2)
        return tokens * self.conv1(pooled).sigmoid().flatten(1)[..., None]


class MutualPrompter(nn.Module):
    """Makes a stream's prompt as the gated sum of its own tokens and of further inputs.

    The third input shares the second one's channel gate. The published weights were trained so.
    """

    def __init__(self, width: int, inputs: int) -> None:
        super().__init__()
        self.channel_gates = nn.ModuleList(ChannelGate(width) for _ in range(2))
        self.cell_gates = nn.ModuleList(CellGate() for _ in range(inputs))
        self.sharpness = nn.Parameter(torch.full((1,), 10.0))

    def forward(self, own: Tensor, *others: Tensor) -> Tensor:
        own = self.cell_gates[0](self.channel_gates[0](own))
        prompt = own * (self.sharpness * own).softmax(1)
        for index, other in enumerate(others, 1):
            prompt = prompt + self.cell_gates[index](self.channel_gates[1](other))
        return prompt


class PromptChain(nn.Module):
    """One stream's prompters and their norms, one of each for every block."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(layer_norm(width) for _ in range(depth))
        self.prompters = nn.ModuleList(MutualPrompter(width, inputs=3 if index else 2) for index in range(depth))


class MpltEncoder(SeparateStreamsVit):
    """Both streams pass the ViT, and a convolution fuses their maps. Its one template is the online one."""

    published_names = (
        (r"^mplt_fuse_search", "encoder.fusion"),
        (r".*\.(prompt_blocks(_rev)?\.0|spatialattention2)\..*", ""),
        (r"prompt_blocks_init(_rev)?", r"prompt_blocks\1.0"),
        (r"backbone\.prompt_blocks\.", "visible.prompters."),
        (r"backbone\.prompt_blocks_rev\.", "thermal.prompters."),
        (r"backbone\.prompt_norms\.", "visible.norms."),
        (r"backbone\.prompt_norms_rev\.", "thermal.norms."),
        (r"spatialattention", "channel_gates."),
        (r"tokenattention", "cell_gates."),
        (r"fovea\.smooth", "sharpness"),
    )

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.visible = PromptChain(config.width, config.depth)
        self.thermal = PromptChain(config.width, config.depth)
        self.fusion = conv_bn_relu(2 * config.width, config.width)

    def from_published(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Takes the file's second search embedding. In the authors' network the two share memory, so that one wins."""
        ours = super().from_published(weights)
        if "encoder.backbone.pos_embed_x_last" in ours:
            ours["encoder.backbone.pos_embed_x"] = ours.pop("encoder.backbone.pos_embed_x_last")
        return ours

    def tokens_of(self, first: Template, online: Template, search: Tensor) -> Tokens:
        return Tokens(online.tokens, self.patches(search))

    def start(self, tokens: Tokens) -> Tokens:
        prompts = self._first_prompts(tokens.template), self._first_prompts(tokens.search)
        return super().start(_prompted(tokens, *prompts))

    def block(self, index: int, tokens: Tokens) -> Tokens:
        if index:
            template_prompts, search_prompts = tokens.carried
            template_prompts = self._next_prompts(index, tokens.template, template_prompts)
            search_prompts = self._next_prompts(index, tokens.search, search_prompts)
            tokens = _prompted(tokens, template_prompts, search_prompts)
        return super().block(index, tokens)

    def fuse(self, maps: Tensor) -> Tensor:
        return self.fusion(side_by_side(maps))

    def _first_prompts(self, crop: Tensor) -> Tensor:
        visible, thermal = self.visible.norms[0](crop).unbind(1)
        return torch.stack(
            [self.visible.prompters[0](visible, thermal), self.thermal.prompters[0](thermal, visible)], 1
        )

    def _next_prompts(self, index: int, crop: Tensor, prompts: Tensor) -> Tensor:
        visible = self.visible.norms[index - 1](crop[:, 0])
        thermal = self.thermal.norms[index - 1](crop[:, 1])
        for_visible = self.visible.prompters[index](visible, self.visible.norms[index](prompts[:, 0]), thermal)
        for_thermal = self.thermal.prompters[index](thermal, self.thermal.norms[index](prompts[:, 1]), visible)
        return torch.stack([for_visible, for_thermal], 1)


def _prompted(tokens: Tokens, template_prompts: Tensor, search_prompts: Tensor) -> Tokens:
    return tokens.replace(
        template=tokens.template + template_prompts,
        search=tokens.search + search_prompts,
        carried=(template_prompts, search_prompts),
    )
