"""Test data stays out of training, and each label lands on its own pixels."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from pura.config import Data
from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError
from pura.media.images import read_image
from pura_train.data.sources import gather, sequences_in

IMAGE = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()


def sequence(folder, frames=21, rows=None, streams=("img",), labels="groundtruth.txt"):
    for stream in streams:
        Path(folder, stream).mkdir(parents=True)
        for number in range(frames):
            Path(folder, stream, f"{number:06d}.jpg").write_bytes(IMAGE)
    Path(folder, labels).write_text("10,10,20,20\n" * (rows or frames))


def vtuav(folder, rows=3):
    sequence(folder, rows=rows, streams=("rgb", "ir"), labels="rgb.txt")


def trained_on(root):
    return sorted(found.name for found in sequences_in(gather(Path(root).absolute(), Data(holdout=0))[0]))


def stills(kind):
    return gather(Path("data"), Data(holdout=0, sources=[{"kind": kind}]))[0][0].items


@pytest.mark.parametrize("root", ["data", "data/LaSOT", "data/LaSOT/cat"])
def test_a_list_of_test_sequences_holds_wherever_the_data_folder_points(root):
    for name in ("cat-1", "cat-2"):
        sequence(f"data/LaSOT/cat/{name}")
    Path("data/LaSOT/testing_set.txt").write_text("cat-1\n")
    sequence("data/tracking/Basketball", labels="groundtruth_rect.txt")
    assert trained_on(root) == ["cat-2"]


def test_vtuavs_test_sequences_are_known_by_name():
    for folder in ("test_ST_part1/mine", "unpacked/bike_003", "unpacked/bike_002", "unpacked/train_001"):
        vtuav(f"data/{folder}")
    assert trained_on("data") == ["bike_002", "train_001"]


def test_vtuavs_toolkit_folders_keep_the_two_terms_apart():
    vtuav("data/test/short-term/a")
    vtuav("data/test/long-term/b")
    assert [list(BENCHMARKS[name].folders(Path("data"))) for name in ("vtuav", "vtuav_lt")] == [["a"], ["b"]]


def test_own_data_with_vtuavs_file_names_is_trained_on():
    vtuav("data/car_001", rows=21)
    (found,) = sequences_in(gather(Path("data"), Data(holdout=0))[0])
    assert found.labels.frames.tolist() == list(range(21))


def test_sparse_labels_are_refused_until_the_description_places_them():
    sequence("data/a", rows=3)
    with pytest.raises(PuraError, match="3 label rows for 21 frames.*label_step"):
        BENCHMARKS["custom"].open(BENCHMARKS["custom"].folders(Path("data"))["a"])
    Path("data/dataset.yaml").write_text("label_step: 10")
    (found,) = sequences_in(gather(Path("data"), Data(holdout=0))[0])
    assert found.labels.frames.tolist() == [0, 10, 20]


def voc(path, filename, size, box):
    corners = zip(
        ("xmin", "ymin", "xmax", "ymax"), (box[0] + 1, box[1] + 1, box[0] + box[2], box[1] + box[3]), strict=True
    )
    tags = "".join(f"<{key}>{value}</{key}>" for key, value in corners)
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    Path(path).write_text(f"<a><filename>{filename}</filename>{stated}<object><bndbox>{tags}</bndbox></object></a>")


def coco(path, filenames, size, box):
    images = [{"id": name, "file_name": name, "width": size[0], "height": size[1]} for name in filenames]
    labels = [{"image_id": name, "bbox": box} for name in filenames]
    Path(path).write_text(json.dumps({"images": images, "annotations": labels}))


def test_a_voc_file_labels_the_image_of_its_own_name():
    Path("data").mkdir()
    for name in ("1.jpg", "2.jpg"):
        Path("data", name).write_bytes(IMAGE)
    voc("data/2.xml", "1.jpg", (64, 48), [5, 5, 20, 20])
    assert [item.paths[0].name for item in stills("voc")] == ["2.jpg"]


def test_cocos_validation_images_stay_out():
    for folder, name in (("train2017", "1.jpg"), ("val2017", "2.jpg")):
        Path("data", folder).mkdir(parents=True)
        Path("data", folder, name).write_bytes(IMAGE)
    coco("data/all.json", ["1.jpg", "2.jpg"], (64, 48), [5, 5, 20, 20])
    assert [item.paths[0].name for item in stills("coco")] == ["1.jpg"]


@pytest.mark.parametrize("kind", ["voc", "coco", "masks"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_that_was_labelled_upright_keeps_its_object(kind, orientation):
    stored = np.zeros((96, 128, 3), np.uint8)
    stored[8:32, 16:56] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    for folder in ("images", "masks"):
        Path("data", folder).mkdir(parents=True)
    Image.fromarray(stored).save("data/images/a.jpg", exif=exif, quality=100)
    upright = (
        ImageOps.exif_transpose(Image.open("data/images/a.jpg")).convert("L").point(lambda level: 255 * (level > 128))
    )
    left, top, right, bottom = upright.getbbox()
    box = [left, top, right - left, bottom - top]
    if kind == "masks":
        upright.save("data/masks/a.png")
    elif kind == "voc":
        voc("data/a.xml", "a.jpg", upright.size, box)
    else:
        coco("data/a.json", ["a.jpg"], upright.size, box)
    view = stills(kind)[0].clip(np.random.default_rng(0), Data(), False).search
    assert read_image(view.paths[0]).shape == stored.shape
    assert (view.box * [128, 96, 128, 96]).round().tolist() == [16, 8, 40, 24]
