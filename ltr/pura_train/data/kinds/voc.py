"""Images with boxes in Pascal VOC's XML."""

from xml.etree import ElementTree

from pura.config import Source
from pura.data.images import image_size
from pura.data.tree import Entry
from pura.errors import PuraError
from pura_train.data.image_sets import ImageIndex, files_in, still_with_boxes
from pura_train.data.items import Item

NEEDS = "images with a Pascal VOC XML file each"


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each image with a usable box."""
    images = ImageIndex(folder)
    items = []
    for path in files_in(folder, (".xml",)):
        try:
            root = ElementTree.fromstring(path.read_bytes())
            boxes = [_box(label) for label in root.iterfind("object") if _is_target(label)]
        except (ElementTree.ParseError, ValueError):
            raise PuraError(f"{path}: damaged, or a box lacks xmin, ymin, xmax or ymax; export it again") from None
        image = images.find(root.findtext("filename", "").strip(), path) or images.find(path.name, path)
        if image and boxes:
            items += still_with_boxes(image, boxes, image_size(image), source)  # labelling tools leave <size> at 0
    return items


def _is_target(label: ElementTree.Element) -> bool:
    return label.findtext("difficult", "").strip() != "1" and label.findtext("name", "").strip().lower() != "dontcare"


def _box(label: ElementTree.Element) -> list[float]:
    left, top, right, bottom = (float(label.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
    return [left - 1, top - 1, right - left + 1, bottom - top + 1]  # VOC counts pixels from 1, with both ends
