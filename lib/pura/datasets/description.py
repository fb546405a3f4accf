"""`dataset.yaml`, which lies beside a custom data set's sequences and names their files and attributes."""

from pydantic import PositiveInt, ValidationError

from pura.config import Section
from pura.errors import PuraError, check_format, explain
from pura.files import read_text
from pura.media.tree import Entry
from pura.yaml_text import MAX_YAML_BYTES, parse_yaml

FORMAT = 1


class Description(Section):
    """The content of a `dataset.yaml`."""

    format: int = FORMAT
    visible: str | None = None
    thermal: str | None = None
    labels: str | None = None
    label_step: PositiveInt | None = None  # the frames from one label row to the next
    attributes: dict[str, list[str]] = {}


def read_description(path: Entry | None) -> Description:
    """Reads a `dataset.yaml`. Without one, everything has its default."""
    try:
        values = parse_yaml(read_text(path, MAX_YAML_BYTES), path, as_text=True) if path else None
        described = Description.model_validate(values or {})
    except ValidationError as error:
        raise PuraError(f"{path}: {explain(error.errors()[0])}") from None
    check_format(described.format, FORMAT, path)
    return described
