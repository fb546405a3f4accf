"""The record of what made a result, and the one comparison of two records."""

import functools
import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

_DEFAULT = "the default"
_LARGE_FILE = 2**25  # bytes


@dataclass(frozen=True)
class Record:
    """All that shapes a result folder, a classification run or a stage of training.

    Attributes:
        settings: Those that are not at their default, so that an option of a later release is no difference.
        weights, backbone, code, data: Digests by name. One that an earlier record lacks was not recorded then.
        revisions: The revision of each of our own methods and loops, which rises when its results change.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    backbone: dict[str, str] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    revisions: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Record":
        """Takes its sections from a mapping that may hold other keys too."""
        return cls(**{section.name: stored.get(section.name, {}) for section in fields(cls)})

    def as_json(self) -> dict[str, Any]:
        """The record, with the types that it has after it is stored and read again."""
        return json.loads(json.dumps(asdict(self)))

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.as_json(), sort_keys=True).encode()).hexdigest()[:16]

    def __or__(self, other: "Record") -> "Record":
        """Both records as one."""
        return Record(**{name: section | vars(other)[name] for name, section in vars(self).items()})

    def difference_from(self, earlier: "Record", with_revisions: bool = True) -> str | None:
        """Describes one way in which this record differs from an earlier one, or returns None."""
        before, now = earlier.as_json(), self.as_json()
        if difference := _changed_setting(before["settings"], now["settings"]):
            return difference
        phrases = {"weights": "the {}", "backbone": "the {}", "code": "the {}'s code", "data": "the data's {}"}
        for section, phrase in phrases.items():
            for name, digest in before[section].items():
                if now[section].get(name) != digest:
                    return f"{phrase.format(name)} has changed"
        if with_revisions:
            for name, revision in now["revisions"].items():
                if before["revisions"].get(name, 1) != revision:
                    return f"another release's {name} gave other results"
        return None


def _changed_setting(earlier: dict[str, Any], now: dict[str, Any], prefix: str = "") -> str | None:
    method_first = sorted(earlier.keys() | now.keys(), key=lambda key: (key != "tta", key))
    for key in method_first:
        before, after = earlier.get(key, _DEFAULT), now.get(key, _DEFAULT)
        if isinstance(before, dict) and isinstance(after, dict):
            if difference := _changed_setting(before, after, f"{prefix}{key}."):
                return difference
        elif before != after:
            name = "the method" if key == "tta" else prefix + key
            return f"{name} was {before}, now {after}"
    return None


def file_digest(path: Path) -> str:
    """The first 16 digits of a file's SHA-256. A large file is read again only once it has changed."""
    status = path.stat()
    if status.st_size < _LARGE_FILE:
        return _digest_of(path)
    return _digest_of_version(path.resolve(), status.st_size, status.st_ctime_ns)


@functools.cache
def _digest_of_version(path: Path, size: int, changed: int) -> str:
    return _digest_of(path)


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()[:16]
