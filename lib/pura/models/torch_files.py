"""Reading what `torch.save` wrote without running code from it.

`torch.load(weights_only=True)` can be made to run code before torch 2.6, and refuses the classes that trainers pickle
beside their weights. Here no name in a file is ever imported: each gets an inert stand-in, or rebuilds a tensor.
"""

import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch
from torch import Tensor

from pura.errors import PuraError

_DTYPES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class Unreadable(PuraError):
    """A file is not one that torch has saved, or is damaged."""


def read_torch_file(path: Path) -> Any:
    """Reads a torch file's dicts, lists, numbers and tensors, on the CPU. Any other object becomes a dict."""
    with path.open("rb") as file:
        try:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            return (_read_zip if is_zip else _read_legacy)(file, path.stat().st_size)
        except Exception:  # a damaged pickle can raise anything
            raise Unreadable(f"{path}: damaged, or not a torch checkpoint; download it again") from None


def _read_zip(file: IO[bytes], size: int) -> Any:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        reader = _Reader(archive.open(f"{root}/data.pkl"), size)
        content = reader.load()
        for key, storage in reader.storages.items():
            _fill(storage, archive.open(f"{root}/data/{key}"))
    return content


def _read_legacy(file: IO[bytes], size: int) -> Any:
    """Reads the format from before torch 1.6: five pickles, then each storage after its length."""
    if _Reader(file, size).load() != _LEGACY_MAGIC:
        raise ValueError
    for _ in ("version", "system"):
        _Reader(file, size).load()
    reader = _Reader(file, size)
    content = reader.load()
    for key in _Reader(file, size).load():
        file.read(8)
        _fill(reader.storages[key], file)
    return content


def _fill(storage: Tensor, file: Any) -> None:
    if file.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
        raise EOFError


class _Inert(dict[Any, Any]):
    """Takes anything, keeps only what is put into it as into a dict, and does nothing."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        pass

    def _ignore(self, *arguments: Any) -> None:
        pass

    __setstate__ = __call__ = append = extend = add = _ignore
    __hash__ = object.__hash__  # type: ignore[assignment]


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes], room: int) -> None:
        super().__init__(file, encoding="latin1")
        self.storages: dict[str, Tensor] = {}
        self.room = room

    def find_class(self, module: str, name: str) -> Any:
        """New functions and classes each time, since a pickle can set attributes on what it is given."""
        rebuilders: dict[tuple[str, str], Callable[..., Any]] = {
            ("torch._utils", "_rebuild_tensor_v2"): lambda storage, at, size, step, *_: storage.as_strided(
                size, step, at
            ),
            ("torch._utils", "_rebuild_tensor"): lambda storage, at, size, step: storage.as_strided(size, step, at),
            ("torch._utils", "_rebuild_parameter"): lambda tensor, *_: tensor,
            ("torch._utils", "_rebuild_parameter_with_state"): lambda tensor, *_: tensor,
            ("collections", "OrderedDict"): lambda items=(): _filled(items),
        }
        if module.startswith("torch") and name in _DTYPES:
            return name
        return rebuilders.get((module, name)) or type("Inert", (_Inert,), {})

    def persistent_load(self, saved: Any) -> Tensor:
        _, kind, key, _, count = saved[:5]
        if key not in self.storages:
            self.room -= count * _DTYPES[kind].itemsize
            if count < 0 or self.room < 0:
                raise ValueError
            self.storages[key] = torch.empty(count, dtype=_DTYPES[kind])
        return self.storages[key]


def _filled(items: Any) -> _Inert:
    mapping = _Inert()
    mapping.update(items)
    return mapping
