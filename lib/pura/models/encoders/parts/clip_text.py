"""What CLIP's text encoder (Radford et al., ICML 2021) makes of no text at all."""

import itertools
from collections.abc import Mapping

from torch import Tensor
from torch.nn import functional


def empty_text_embedding(weights: Mapping[str, Tensor], prefix: str) -> Tensor:
    """CLIP's embedding of a text whose tokens are all 0, from the tensors whose names begin with `prefix`.

    CLIP then reads its result at the first token. Under its causal mask that token attends only to itself, so an
    attention is just its value and output projections.
    """

    def tensor(name: str) -> Tensor:
        return weights[prefix + name].float()

    def linear(name: str, values: Tensor) -> Tensor:
        return functional.linear(values, tensor(f"{name}weight"), tensor(f"{name}bias"))

    def norm(name: str, values: Tensor) -> Tensor:
        return functional.layer_norm(values, values.shape, tensor(f"{name}weight"), tensor(f"{name}bias"))

    token = weights[f"{prefix}token_embedding.weight"][0].float() + tensor("positional_embedding")[0]
    blocks = (f"transformer.resblocks.{number}." for number in itertools.count())
    for block in itertools.takewhile(lambda name: f"{prefix}{name}ln_1.weight" in weights, blocks):
        _, _, value = linear(f"{block}attn.in_proj_", norm(f"{block}ln_1.", token)).chunk(3)
        token = token + linear(f"{block}attn.out_proj.", value)
        hidden = linear(f"{block}mlp.c_fc.", norm(f"{block}ln_2.", token))
        token = token + linear(f"{block}mlp.c_proj.", hidden * (1.702 * hidden).sigmoid())
    return norm("ln_final.", token) @ tensor("text_projection")
