"""ViPT (Zhu et al., CVPR 2023): the thermal stream prompts a frozen OSTrack before each block."""

import torch
from timm.layers import PatchEmbed
from torch import Tensor, nn

from pura import Count, Model, SeparateStreamsVit, Tokens


class Prompter(nn.Module):
    """Makes a crop's next prompt from its visible tokens and its last prompt, through a narrow bottleneck."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.from_visible = nn.Linear(width, hidden)
        self.from_prompt = nn.Linear(width, hidden)
        self.widen = nn.Linear(hidden, width)
        self.sharpness = nn.Parameter(torch.full((1,), 10.0))
        for layer in (self.from_visible, self.from_prompt, self.widen):
            nn.init.xavier_uniform_(layer.weight)

    def forward(self, visible: Tensor, prompt: Tensor) -> Tensor:
        narrow = self.from_visible(visible)
        fovea = (self.sharpness * narrow).softmax(-2)
        return self.widen(fovea * narrow + self.from_prompt(prompt))


class ViptEncoder(SeparateStreamsVit):
    """Only the visible stream passes the ViT. The thermal patches are the first prompt.

    Attributes:
        prompt_width: The channels of a prompter's bottleneck.
    """

    prompt_width: Count = 8

    published_names = (
        (r"^encoder\.backbone\.patch_embed_prompt", "encoder.prompt_patches"),
        (r"^encoder\.backbone\.prompt_norms", "encoder.prompt_norms"),
        (r"^encoder\.backbone\.prompt_blocks", "encoder.prompters"),
        (r"conv0_0", "from_visible"),
        (r"conv0_1", "from_prompt"),
        (r"conv1x1", "widen"),
        (r"fovea\.smooth", "sharpness"),
    )

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        self.prompt_patches = PatchEmbed(None, config.patch_size, embed_dim=config.width)
        self.prompt_norms = nn.ModuleList(nn.LayerNorm(config.width, 1e-6) for _ in range(config.depth))
        self.prompters = nn.ModuleList(Prompter(config.width, self.prompt_width) for _ in range(config.depth))

    def patches(self, crop: Tensor) -> Tensor:
        return torch.stack([self.backbone.patch_embed(crop[:, :3]), self.prompt_patches(crop[:, 3:])], 1)

    def start(self, tokens: Tokens) -> Tokens:
        visible = Tokens(tokens.template[:, :1], tokens.search[:, :1])
        thermal = tokens.template[:, 1:], tokens.search[:, 1:]
        return super().start(self._prompted(0, visible.replace(carried=thermal)))

    def block(self, index: int, tokens: Tokens) -> Tokens:
        return super().block(index, self._prompted(index, tokens) if index else tokens)

    def _prompted(self, index: int, tokens: Tokens) -> Tokens:
        """Adds the next prompts to the tokens, and carries them on. A prompt also covers the dropped cells."""
        token_norm = self.prompt_norms[max(index - 1, 0)]
        prompt_norm = self.prompt_norms[index]
        crops = tokens.template, tokens.whole_search(self.search_cells)
        template_prompt, search_prompt = (
            self.prompters[index](token_norm(crop), prompt_norm(prompt))
            for crop, prompt in zip(crops, tokens.carried, strict=True)
        )
        return tokens.replace(
            template=tokens.template + template_prompt,
            search=tokens.search + tokens.only_kept(search_prompt),
            carried=(template_prompt, search_prompt),
        )
