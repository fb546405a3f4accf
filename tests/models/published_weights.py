"""Seeded weights under the published trackers' key names, and the frames that their reference boxes come from."""

import math
import re
import zlib

import numpy as np
import torch


def shapes_of(stored):
    """Every key's shape, from the compact form in which a run of block numbers is written as {first-last}."""
    shapes = {}
    for pattern, shape in stored.items():
        run = re.search(r"\{(\d+)-(\d+)\}", pattern)
        numbers = range(int(run[1]), int(run[2]) + 1) if run else [None]
        shapes |= {pattern.replace(run[0], str(number)) if run else pattern: shape for number in numbers}
    return shapes


def seeded_tensor(key, shape, seed=0, score_bias=0.0):
    """Values that depend on the name and the seed alone, at a scale that keeps a deep network's output varied."""
    if key.endswith("num_batches_tracked"):
        return torch.tensor(1000)
    generator = np.random.default_rng([zlib.crc32(key.encode()), seed])
    values = torch.from_numpy(np.asarray((generator.random(shape, np.float32) - 0.5) * math.sqrt(12), np.float32))
    if key.endswith("conv5_ctr.bias"):
        return torch.full(shape, score_bias)
    if key.endswith("conv5_size.bias"):
        return torch.full(shape, -1.1)  # the box keeps about its size
    if key.endswith("smooth"):
        return 10 + values
    if key.endswith(("running_var", "gamma_1", "gamma_2")) or (key.endswith("weight") and len(shape) == 1):
        return torch.exp(0.1 * values)
    if key.endswith(("weight", "text_projection")):
        gain = 1.5 if re.search("qkv|[qk]_proj", key) else 0.3 if "conv5_size" in key else 1
        return values * gain / math.sqrt(math.prod(shape[1:]))
    return values * (0.5 if re.search("pos_embed|_token$", key) else 0.1)


def seeded_weights(shapes, seed=0, score_bias=0.0):
    return {key: seeded_tensor(key, shape, seed, score_bias) for key, shape in shapes.items()}
