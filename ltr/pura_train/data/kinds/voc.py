"""Images with boxes in Pascal VOC's XML."""

from pathlib import PurePath
from xml.etree import ElementTree

from pura.config import Source
from pura.datasets.benchmark import names_other_split
from pura.errors import PuraError
from pura.media.images import image_size
from pura.media.tables import read_names
from pura.media.tree import Entry
from pura_train.data.image_sets import ImageIndex, files_in, stem_of, still_with_boxes
from pura_train.data.items import Item
from pura_train.data.orientation import upright_size

NEEDS = "images with a Pascal VOC XML file each"


def read(folder: Entry, source: Source) -> list[Item]:
    """An item for each image with a usable box."""
    images = ImageIndex(folder)
    lists = (path for path in files_in(folder, (".txt",)) if names_other_split(stem_of(path.name), "train"))
    held_out = {stem_of(name) for path in lists for name in read_names(path)}  # as in ImageSets/Main/val.txt
    items = []
    for path in files_in(folder, (".xml",)):
        try:
            root = ElementTree.fromstring(path.read_bytes())
            boxes = [_box(label) for label in root.iterfind("object") if _is_target(label)]
        except (ElementTree.ParseError, ValueError):
            raise PuraError(f"{path}: damaged, or a box lacks xmin, ymin, xmax or ymax; export it again") from None
        # Renaming a pair of files leaves the old name in <filename>.
        stated = root.findtext("filename", "").strip()
        is_renamed = stem_of(stated) != stem_of(path.name)
        own = stem_of(path.name) + (PurePath(stated).suffix or ".jpg") if is_renamed else stated
        image = images.find(own, path) or images.find(stated, path)
        if image and boxes and stem_of(path.name) not in held_out:
            items += still_with_boxes(image, boxes, _labelled_size(root, image), source)
    return items


def _labelled_size(root: ElementTree.Element, image: Entry) -> tuple[int, int]:
    """The size as it is stored, if the labels give that, or else upright. Some tools leave <size> at 0."""
    stated = tuple(root.findtext(f"size/{key}", "").strip().partition(".")[0] for key in ("width", "height"))
    stored = image_size(image)
    return stored if stated == tuple(map(str, stored)) else upright_size(image)


def _is_target(label: ElementTree.Element) -> bool:
    return label.findtext("difficult", "").strip() != "1" and label.findtext("name", "").strip().lower() != "dontcare"


def _box(label: ElementTree.Element) -> list[float]:
    left, top, right, bottom = (float(label.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
    return [left - 1, top - 1, right - left + 1, bottom - top + 1]  # VOC counts pixels from 1, with both ends
