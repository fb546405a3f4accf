"""Images with boxes in COCO's JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from pura.config import Source
from pura.errors import PuraError
from pura.media.tree import Entry
from pura_train.data.image_sets import ImageIndex, files_in, still_with_boxes
from pura_train.data.items import Item

NEEDS = "images with boxes in a COCO JSON file"
Box = tuple[float, float, float, float]


class _LabelledImage(NamedTuple):
    image: Entry
    size: tuple[float, float]
    boxes: dict[Box, None]  # a set that keeps its order


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each image, with the boxes from all files: COCO labels an image in several."""
    images = ImageIndex(folder)
    labelled: dict[str, _LabelledImage] = {}
    for path in files_in(folder, (".json",)):
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and "images" in content:
                for image, size, boxes in _labelled_images(content, images, path):
                    labelled.setdefault(str(image), _LabelledImage(image, size, {})).boxes.update(boxes)
        except PuraError:
            raise
        except (ValueError, KeyError, TypeError):
            raise PuraError(f"{path}: damaged, or not in COCO's format; export it again") from None
    stills = (still_with_boxes(image, list(boxes), size, source) for image, size, boxes in labelled.values())
    return [item for found in stills for item in found]


def _labelled_images(content: dict[str, Any], images: ImageIndex, path: Entry) -> Iterator[_LabelledImage]:
    """The labelled images of one file. HIT-UAV writes `annotation` and `filename` for two of COCO's keys."""
    boxes: dict[object, dict[Box, None]] = defaultdict(dict)
    for label in content.get("annotations") or content.get("annotation") or []:
        if "bbox" in label and not label.get("iscrowd"):
            x, y, w, h = map(float, label["bbox"])
            boxes[label["image_id"]][x, y, w, h] = None
    for entry in content["images"]:
        if entry["id"] not in boxes:
            continue
        if image := images.find(entry.get("file_name") or entry["filename"], path):
            yield _LabelledImage(image, (float(entry["width"]), float(entry["height"])), boxes[entry["id"]])
