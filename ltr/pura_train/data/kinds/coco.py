"""Images with boxes in COCO's JSON."""

import json
from collections import defaultdict
from typing import Any

from pura.config import Source
from pura.data.tree import Entry
from pura.errors import PuraError
from pura_train.data.image_sets import ImageIndex, files_in, still_with_boxes
from pura_train.data.items import Item

NEEDS = "images with boxes in a COCO JSON file"


def read(folder: Entry, source: Source) -> list[Item]:
    images, items = ImageIndex(folder), dict[str, list[Item]]()
    for path in files_in(folder, (".json",)):
        try:
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and "images" in content:
                items |= _items(content, images, path, source)
        except PuraError:
            raise
        except (ValueError, KeyError, TypeError):
            raise PuraError(f"{path}: damaged, or not in COCO's format; export it again") from None
    return [item for found in items.values() for item in found]


def _items(content: dict[str, Any], images: ImageIndex, path: Entry, source: Source) -> dict[str, list[Item]]:
    """By image, since COCO labels each one in several files. HIT-UAV spells two keys its own way."""
    boxes = defaultdict(list)
    for label in content.get("annotations") or content.get("annotation") or []:
        if "bbox" in label and not label.get("iscrowd"):
            boxes[label["image_id"]].append(label["bbox"])
    return {
        str(image): still_with_boxes(image, boxes[entry["id"]], [entry["width"], entry["height"]], source)
        for entry in content["images"]
        if entry["id"] in boxes and (image := images.find(entry.get("file_name") or entry["filename"], path))
    }
