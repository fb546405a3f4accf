import logging
import os
import shutil

import cv2
import numpy as np
import pytest
import torch
from helpers import close, require
from PIL import Image
from torchvision.transforms.v2 import functional as colors

from pura import PuraError, join_modalities
from pura.datasets.corruption import SEVERITIES, Corruption
from pura.datasets.locate import open_data
from pura.datasets.registry import BENCHMARKS
from pura.datasets.sequence import open_sequence
from pura.files import write_text
from pura.media.images import check_image, image_loader, image_size, read_image
from pura.media.packed import open_packed, pack
from pura.media.tables import read_boxes
from pura.media.tree import image_names

BOXES = [[10.5, 20, 30, 40], [11, -2.25, 31, 41]]


@pytest.mark.parametrize(
    "text",
    [
        "10.5,20,30,40\n11,-2.25,31,41",
        "10.5\t20\t30\t40\r\n11\t-2.25\t31\t41\r\n\r\n",
        "\ufeff10.5, 20, 30, 40\r11, -2.25, 31, 41\r",
        "  10.5   20  30  40 \n\n 11 \u22122.25 31 41\n",
        "10,5;20;30;40\n11;-2,25;31;41\n",
        '"10,5",20,30,40\n11,"-2,25",31,41\n',
        "Walk 2 (2024)\nX,Y,W,H\n10.5,20,30,40,\n11,-2.25,31,41,\n,,,\n",
        ",width,height,left,top\n0,30,40,10.5,20\n1,31,41,11,-2.25\n",
        "Walk 2,,,\n,,,\n10.5,20,30,40\n11,-2.25,31,41\n",
        "# comment\n1.05e+01 2e1 30 40\n[11, -2.25, 31, 41]\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    (tmp_path / "boxes.txt").write_bytes(text.encode())
    assert read_boxes(tmp_path / "boxes.txt").tolist() == BOXES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no boxes"),
        (b"1,2,3,4\n1,2,3\n", "line 2"),
        (b"1,2,3,4o\n1,2,3,4\n", "line 1"),
        (b"#N/A,2,3,4\n1,2,3,4\n", "line 1"),
        (b"1,2,3,4\n#DIV/0!,2,3,4\n", "line 2"),
        (b"1,,3,4\n1,2,3,4\n", "line 1: expected 4"),
        (b"1,2,3,4\n,,,\n1,2,3,4\n", "line 2: its cells are empty"),
        (b"1,2,3,4\n(3.50),2,3,4\n", "line 2: .3.50. may be negative"),
        (b"1\t2\t3\t4\n\t\t\t\n1\t2\t3\t4\n", "line 2: its cells are empty"),
        (b",,,\n1,2,3,4\n", "line 1: its cells are empty"),
        (b"1,5;2;3;4\n(3,50);2;3;4\n", "line 2: .3,50. may be negative"),
        (b"1,2,3,4,car\n", "text beside"),
        (b"1,2,3,4,5\n", "5 numbers a row"),
        (b'10.5,2,3,4\n"1,200",2,3,4\n', "decimal or thousands"),
        (b"10,5;2;3;4\n1.200;2;3;4\n", "decimal or thousands"),
        (b"1,234 20 30 40\n", "decimal or thousands"),
        ("1,2,3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "boxes.txt").write_bytes(content)
    with pytest.raises(PuraError, match=f"boxes.txt.*{message}"):
        read_boxes(tmp_path / "boxes.txt")


def test_frames_are_sorted_by_number_without_stray_files(tmp_path):
    for name in ("v1000.jpg", "v999.JPG", "v000.jpg", "._v001.jpg", "Thumbs.db", "x.tag"):
        (tmp_path / name).touch()
    assert image_names(tmp_path) == ["v000.jpg", "v999.JPG", "v1000.jpg"]


def test_gtot_labels_are_corners_and_vtuav_labels_are_sparse(tmp_path):
    for name in ("groundtruth_V.txt", "groundTruth_i.txt", "rgb.txt", "ir.txt"):
        (tmp_path / name).write_text("10 20 15 28\n11 20 16 28\n")
    assert BENCHMARKS["gtot"].labels(tmp_path).boxes[:, 0].tolist() == [[10, 20, 5, 8]] * 2
    assert BENCHMARKS["vtuav"].labels(tmp_path).frames.tolist() == [0, 10]
    (tmp_path / "label_offset.txt").write_text("3")
    assert BENCHMARKS["vtuav"].labels(tmp_path).frames.tolist() == [3, 13]


@pytest.mark.parametrize(
    ("train", "test"), [("TrainingSet/trainingset", "TestingSet/testingset"), ("train", "test"), ("", "")]
)
def test_lasher_splits_stay_apart(tmp_path, generated, train, test):
    shutil.copytree(generated / "alley", tmp_path / "LasHeR" / train / "boy`inthe'rain")
    shutil.copytree(generated / "corner", tmp_path / "LasHeR" / test / "corner")
    if not train:
        (tmp_path / "LasHeR" / "testingsetList.txt").write_bytes(b"corner\r\n\r\n")
    root = open_data(tmp_path, "lasher")
    assert list(BENCHMARKS["lasher"].folders(root)) == ["corner"]
    assert list(BENCHMARKS["lasher"].folders(root, "train")) == ["boy`inthe'rain"]


def test_the_data_folder_may_be_set_in_the_environment(generated, monkeypatch):
    with pytest.raises(PuraError, match="PURA_DATA_DIR"):
        open_data(None, "gtot")
    monkeypatch.setenv("PURA_GTOT_DIR", str(generated))
    assert open_data(None, "gtot") == generated


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp"])
def test_a_cut_image_is_refused(tmp_path, suffix):
    content = cv2.imencode(suffix, np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))[1].tobytes()
    (tmp_path / f"cut{suffix}").write_bytes(content[: len(content) // 2])
    with pytest.raises(PuraError, match="cut short"):
        read_image(tmp_path / f"cut{suffix}")


def test_an_image_over_the_limit_is_refused(tmp_path):
    cv2.imwrite("wide.png", np.zeros((1, 9000), np.uint8))
    for read in (read_image, image_size):
        with pytest.raises(PuraError, match="over the limit"):
            read(tmp_path / "wide.png")


def test_raw_thermal_is_stretched_and_brought_to_the_visible_size():
    thermal = np.tile(np.linspace(7000, 7400, 160).astype(np.uint16), (120, 1))
    thermal[50, 50] = 65535
    frame = join_modalities(np.zeros((240, 320, 3), np.uint8), thermal)
    assert frame.shape == (240, 320, 6)
    assert frame.dtype == np.uint8
    close(frame[0, [0, 160, 319], 3].astype(int), [0, 128, 255], 2)


def test_jpeg4py_decodes_like_opencv(generated):
    try:
        load = image_loader("jpeg4py")
    except PuraError as error:
        require(False, str(error))
    path = generated / "alley" / "visible" / "00000v.jpg"
    assert np.abs(load(path).astype(int) - read_image(path)).mean() < 1


@pytest.mark.parametrize("frame", range(8))
def test_corruption_is_torchvisions_color_jitter(generated, frame):
    image, jitter = (
        read_image(generated / "alley" / "visible" / "00000v.jpg"),
        Corruption(1).draw("a", frame, "visible"),
    )
    changes = colors.adjust_brightness, colors.adjust_contrast, colors.adjust_saturation, colors.adjust_hue
    expected = torch.from_numpy(image).permute(2, 0, 1) / 255
    for index in jitter.order:
        expected = changes[index](expected, jitter.amounts[index])
    assert np.abs(jitter(image) - 255 * expected.permute(1, 2, 0).numpy()).mean() < 1.5


@pytest.mark.parametrize("severity", SEVERITIES)
def test_draws_fill_their_ranges(severity):
    low, high, turn = {1: (0.5, 2, 0.2), 2: (0.33, 3, 0.3), 3: (0.25, 4, 0.4)}[severity]
    amounts = np.array([Corruption(severity).draw("a", frame, "thermal").amounts for frame in range(2000)])
    close([amounts.min(0), amounts.max(0)], [[low] * 3 + [-turn], [high] * 3 + [turn]], 0.02)


def test_what_the_draws_depend_on(generated):
    first = Corruption(2).draw("a", 0, "visible")
    others = [Corruption(2, seed=1).draw("a", 0, "visible")]
    others += [Corruption(2).draw(*key) for key in (("b", 0, "visible"), ("a", 1, "visible"), ("a", 0, "thermal"))]
    assert first == Corruption(2).draw("a", 0, "visible")
    assert first not in others
    assert len({Corruption(2, persistent=True).draw("a", frame, "visible") for frame in range(5)}) == 1
    sequence = open_sequence(generated / "alley", BENCHMARKS["rgbt234"].layout)
    changed = sequence.frame(0) != sequence.frame(0, corrupt=Corruption(3, modality="thermal"))
    assert changed[..., 3:].any()
    assert not changed[..., :3].any()


@pytest.mark.parametrize("removed", [0.1, 0.5])
def test_a_jpeg_with_its_middle_cut_out_is_named(generated, tmp_path, removed):
    check_image(whole := generated / "alley" / "visible" / "00000v.jpg")
    content = whole.read_bytes()
    (tmp_path / "cut.jpg").write_bytes(content[: len(content) // 3] + content[int(len(content) * (1 / 3 + removed)) :])
    with pytest.raises(PuraError, match="cut.jpg.*damaged"):
        check_image(tmp_path / "cut.jpg")


def test_an_exif_rotation_does_not_turn_the_pixels(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    assert read_image(tmp_path / "turned.jpg").shape == (20, 40, 3)


def test_a_gap_in_one_modality_is_named(dataset, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("pura"), "propagate", True)
    (dataset / "bridge" / "infrared" / "00003i.jpg").unlink()
    with pytest.raises(PuraError, match="the frame after infrared/00002i.jpg"):
        BENCHMARKS["rgbt234"].open(dataset / "bridge")
    (dataset / "bridge" / "visible" / "00011v.jpg").unlink()
    BENCHMARKS["rgbt234"].open(dataset / "bridge")
    assert "after infrared/00002i.jpg is missing" in caplog.text


def test_a_link_loop_is_packed_once_and_a_cut_database_is_named(dataset, tmp_path):
    (dataset / "alley" / "again").symlink_to(dataset)
    assert pack(dataset, tmp_path / "packed") == 2 * (8 + 12 + 6) + 3 * 3
    os.truncate(tmp_path / "packed" / "data.mdb", 40_000)
    with pytest.raises(PuraError, match="cut short"):
        open_packed(tmp_path / "packed")


def test_a_failed_write_names_its_cause(tmp_path):
    (tmp_path / "taken" / "inside").mkdir(parents=True)
    with pytest.raises(PuraError, match="Is a directory.; choose another path"):
        write_text(tmp_path / "taken", "")


def test_a_table_over_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(2**27)
    with pytest.raises(PuraError, match="over the limit"):
        read_boxes(tmp_path / "huge.txt")
