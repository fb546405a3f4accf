"""BAT (Cao et al., AAAI 2024): both streams pass a frozen OSTrack, and adapters carry each to the other."""

from torch import Tensor, nn

from pura import Count, Model, SeparateStreamsVit, Tokens


class Bottleneck(nn.Module):
    """Three linear layers, with nothing but dropout between them."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.down = nn.Linear(width, hidden)
        self.mid = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(0.1)
        self.up = nn.Linear(hidden, width)
        for layer in (self.down, self.mid, self.up):
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.up(self.dropout(self.mid(self.down(tokens))))


class BatEncoder(SeparateStreamsVit):
    """An adapter runs beside each block's attention, and another beside its MLP. The streams' maps are summed.

    Attributes:
        adapter_width: The channels of an adapter's bottleneck.
    """

    adapter_width: Count = 8

    published_names = (
        (r"^encoder\.backbone\.blocks\.(\d+)\.adap_t\.adapter_", r"encoder.attention_adapters.\1."),
        (r"^encoder\.backbone\.blocks\.(\d+)\.adap2_t\.adapter_", r"encoder.mlp_adapters.\1."),
    )

    def __init__(self, config: Model) -> None:
        super().__init__(config)
        shape = config.width, self.adapter_width
        self.attention_adapters = nn.ModuleList(Bottleneck(*shape) for _ in range(config.depth))
        self.mlp_adapters = nn.ModuleList(Bottleneck(*shape) for _ in range(config.depth))

    def attend(self, index: int, tokens: Tokens) -> Tokens:
        block = self.backbone.blocks[index]
        messages = self.attention_adapters[index](block.norm1(tokens.joined()))
        return _exchanged(super().attend(index, tokens), block.drop_path1(messages))

    def feed_forward(self, index: int, tokens: Tokens) -> Tokens:
        block = self.backbone.blocks[index]
        messages = self.mlp_adapters[index](block.norm2(tokens.joined()))
        return _exchanged(super().feed_forward(index, tokens), block.drop_path2(messages))


def _exchanged(tokens: Tokens, messages: Tensor) -> Tokens:
    """Adds each stream's messages to the other stream's tokens."""
    return tokens.with_joined(tokens.joined() + messages.flip(1))
