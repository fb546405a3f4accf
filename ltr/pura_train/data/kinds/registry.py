"""The kinds of training data, by the name that a source's `kind` gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pura.config import Source
from pura.errors import PuraError
from pura.registry import Registry
from pura_train.data.items import Item
from pura_train.data.kinds import coco, masks, pairs, pasted, voc

Reader = Callable[[Any, Source], list[Item]]
SEQUENCE_KINDS = "sequences", "frames"  # the benchmarks' layouts read these


class DataKind(NamedTuple):
    """How to find the items in a folder, and what a folder without any lacks."""

    read: Reader
    needs: str


KINDS = Registry(
    "kind in data.sources",
    {
        "stills": DataKind(pairs.read, pairs.NEEDS),
        "patches": DataKind(pairs.read, pairs.NEEDS),
        "coco": DataKind(coco.read, coco.NEEDS),
        "voc": DataKind(voc.read, voc.NEEDS),
        "masks": DataKind(masks.read, masks.NEEDS),
        "pasted": DataKind(pasted.read, pasted.NEEDS),
    },
    code_of=lambda kind: kind.read,
)


def register_data(name: str) -> Callable[[Reader], Reader]:
    """Returns a decorator that makes a function `read(folder, source)`, which lists items, a value of `kind`."""

    def register(read: Reader) -> Reader:
        if name.lower() in SEQUENCE_KINDS:
            raise PuraError(f"the name {name} is taken by a kind of ours; choose another")
        KINDS.add(name, DataKind(read, f"data of the kind {name}"))
        return read

    return register
