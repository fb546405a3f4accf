"""YAML as people write it, within limits."""

from typing import Any

import yaml

from pura.errors import PuraError

MAX_YAML_BYTES = 2**18
_MAX_DEPTH, _MAX_VALUES = 20, 100_000


class _Loader(yaml.SafeLoader):
    """Keys in any letter case, as OSTrack writes them in capitals. A repeated key would lose a value silently."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value).lower()) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name[:40]!r} is set twice", problem_mark=key.start_mark)
            seen.add(name)
        return {str(key).lower(): value for key, value in super().construct_mapping(node, deep).items()}

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (
            ValueError,
            LookupError,
            AttributeError,
            TypeError,
            OverflowError,
        ):  # such as a date that does not exist
            raise yaml.MarkedYAMLError(problem="this value cannot be read", problem_mark=node.start_mark) from None


class _TextLoader(_Loader):
    """A loader for files of names, where 010 is no number and `no` is no truth value."""

    yaml_implicit_resolvers = {
        start: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for start, resolvers in _Loader.yaml_implicit_resolvers.items()
    }


def parse_yaml(text: str, source: object, as_text: bool = False) -> Any:
    """The values in YAML text. With `as_text`, numbers stay text. Errors name `source`."""
    try:
        _check_size(text)
        return yaml.load(text, _TextLoader if as_text else _Loader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}" if mark else ""
        problem = str(getattr(error, "problem", "it holds control characters"))[:120]
        raise PuraError(f"{source}{where}: {problem}; write plain YAML in UTF-8, indented with spaces") from None


def _check_size(text: str) -> None:
    """Refuses text that is too large, before anything is built. An alias counts as all that it stands for."""
    sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, count))
            sizes[event.anchor] = _MAX_VALUES  # inside itself, it never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(unfinished) > _MAX_DEPTH or count > _MAX_VALUES:
            limit = f"over the limit of {_MAX_DEPTH} levels and {_MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=limit, problem_mark=event.start_mark)  # type: ignore[arg-type]
