import csv
import errno
import json
import pathlib
import re
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from helpers import close, video_of

from pura.cli.main import main
from pura.files import one_writer
from pura.footage.alignment import Alignment, read_homography
from pura.footage.pairing import Footage
from pura.tracker.target import Target


@pytest.fixture
def track(pura_command, tiny):
    def run(*more, box="40,130,20,60", fails=None):
        return pura_command("track", "--config", tiny, "--box", box, "--results_dir", "résultats 1", *more, fails=fails)

    return run


def written():
    video = cv2.VideoCapture("résultats 1/overlay.mp4")
    return np.loadtxt("résultats 1/boxes.txt"), video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FRAME_WIDTH)


def test_two_videos_of_different_size_and_length(track, generated, tmp_path):
    visible = video_of(generated / "alley" / "visible", tmp_path / "可见 光.mp4")
    thermal = video_of(generated / "alley" / "infrared", tmp_path / "heat.mp4", count=6, scale=0.5)
    assert "heat.mp4 ends before frame 7" in track("--visible", visible, "--thermal", thermal).err
    rows, frames, width = written()
    assert rows.shape == (8, 5)
    assert rows[0].tolist() == [40, 130, 20, 60, 1]
    assert (frames, width) == (8, 640)
    assert ((rows[:, 4] >= 0) & (rows[:, 4] <= 1)).all()
    track("--visible", visible, fails="--overwrite")


@pytest.mark.parametrize(("flag", "folder"), [("--visible", "visible"), ("--thermal", "infrared")])
def test_one_folder_alone(track, generated, flag, folder):
    track(flag, generated / "corner" / folder, box="(40, 130, 20, 60)")
    assert written()[1:] == (6, 320)


def test_a_homography_aligns_16_bit_thermal(tmp_path):
    for name, image in (("v", np.zeros((80, 100, 3), np.uint8)), ("t", np.full((40, 50), 7000, np.uint16))):
        image[10:20, 10:20] += 200
        (tmp_path / name).mkdir()
        cv2.imwrite(f"{name}/0.png", image)
    (tmp_path / "h.csv").write_text("2;0;30\r\n0;2;5\r\n0;0;1\r\n")
    (pair,) = Footage("v", "t").pairs()
    warped = Alignment(read_homography(tmp_path / "h.csv")).warp(pair.thermal, 100, 80)
    close(np.argwhere(warped > 7100).mean(0), [34, 59], 0.5)


def test_a_16_bit_video_keeps_its_lower_bits(tmp_path):
    settings = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter("raw.mkv", cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"FFV1"), 25, (64, 48), settings)
    writer.write(np.tile(np.arange(7000, 7064, dtype=np.uint16), (48, 1)))
    writer.release()
    assert len(np.unique(next(Footage(None, "raw.mkv").pairs()).thermal)) > 60


def test_an_interrupted_run_keeps_what_it_has(generated, tiny, monkeypatch):
    def interrupted(tracker, frame):
        if tracker.frame_number == 3:
            raise KeyboardInterrupt
        return usual(tracker, frame)

    usual = Target.step
    monkeypatch.setattr(Target, "step", interrupted)
    command = ["track", "--config", str(tiny), "--visible", str(generated / "alley" / "visible")]
    assert main([*command, "--box", "40,130,20,60", "--results_dir", "résultats 1"]) == 130
    assert (len(written()[0]), written()[1]) == (4, 4)


def test_a_damaged_frame_stops_the_run_and_keeps_the_rest(track, dataset):
    (dataset / "alley" / "visible" / "00005v.jpg").write_bytes(b"\xff\xd8")
    track("--visible", dataset / "alley" / "visible", fails="00005v.jpg")
    assert (len(written()[0]), written()[1]) == (5, 5)


def test_a_full_disk_is_one_line(track, generated, monkeypatch):
    def full(path, *arguments, **options):
        if path.name.startswith("boxes"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, *arguments, **options)

    usual = pathlib.Path.open
    monkeypatch.setattr(pathlib.Path, "open", full)
    track("--visible", generated / "alley" / "visible", fails="No space left on device")


@pytest.mark.parametrize(
    ("box", "message"),
    [("1,2,3", "four numbers"), ("5,5,0,0", "empty"), ("999,5,9,9", "outside"), ("0,0,1e9,1e9", "over twice")],
)
def test_a_bad_box_writes_nothing(track, generated, tmp_path, box, message):
    track("--visible", generated / "alley" / "visible", box=box, fails=message)
    assert not list(tmp_path.iterdir())


def test_bad_footage_is_named(track, generated, tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    (tmp_path / "h.txt").write_text("1 0 0\n0 1 0\n")
    track(fails="--visible, --thermal or both")
    track("--visible", "gone.mp4", fails="gone.mp4: no such file")
    track("--thermal", "notes.mp4", fails="notes.mp4: cut short or not a video")
    both = "--visible", generated / "alley" / "visible", "--thermal", generated / "alley" / "infrared"
    track(*both, "--homography", "h.txt", fails="h.txt: not a homography")


def test_a_missing_image_does_not_shift_the_later_pairs(dataset):
    folders = dataset / "alley" / "visible", dataset / "alley" / "infrared"
    whole = [pair.thermal for pair in Footage(*folders).pairs()]
    (folders[1] / "00003i.jpg").unlink()
    found = [pair.thermal for pair in Footage(*folders).pairs()]
    assert np.array_equal(found[4:], whole[4:])
    assert np.array_equal(found[3], whole[2])


def test_a_damaged_video_frame_does_not_shift_the_later_pairs(tmp_path):
    for name in ("v.avi", "t.avi"):
        writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"MJPG"), 25, (32, 32))
        for number in range(8):
            writer.write(np.full((32, 32, 3), 30 * number, np.uint8))
        writer.release()
    content = bytearray((tmp_path / "t.avi").read_bytes())
    start, stop = [found.start() for found in re.finditer(b"\xff\xd8", content)][3:5]
    content[start : stop - 10] = bytes(stop - 10 - start)
    (tmp_path / "t.avi").write_bytes(content)
    levels = np.array([[image[0, 0, 0] for image in pair[2:4]] for pair in Footage("v.avi", "t.avi").pairs()]) / 30
    assert levels.round().T.tolist() == [[0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2, 2, 4, 5, 6, 7]]


def test_a_second_writer_is_told_and_nothing_stray_stays(track, generated, tmp_path):
    folder, footage = tmp_path / "résultats 1", ("--visible", generated / "corner" / "visible")
    with one_writer(folder):
        (folder / ".overlay.77.part.mp4").touch()
        track(*footage, fails="another command is writing here")
    track(*footage, "--tta", "auto")
    assert not list(folder.glob("*part*"))
    assert np.loadtxt(folder / "shift.txt").shape == (6,)


def test_two_targets_in_every_format_between_a_start_and_an_end(track, generated, tmp_path):
    more = "--box", "100,100,30,30", "--fps", 10, "--start", "0:00.3", "--end", 0.8, "--jsonl"
    lines = track("--visible", generated / "bridge" / "visible", *more).out.splitlines()
    folder = tmp_path / "résultats 1"
    header, *rows = csv.reader((folder / "tracks.csv").read_text().splitlines())
    rows = np.array(rows, float)
    assert ",".join(header) == "frame,time,id,x,y,w,h,confidence,lost"
    close(rows[:, :3], [[frame, (frame - 1) / 10, target] for frame in range(4, 9) for target in (1, 2)])
    close([[json.loads(line)[name] for name in header] for line in lines], rows)
    close(written()[0], rows[::2, 3:8])
    close(np.loadtxt(folder / "mot.txt", delimiter=",")[:, :7], rows[:, [0, 2, 3, 4, 5, 6, 7]] + [0, 0, 1, 1, 0, 0, 0])
    second = ElementTree.parse(folder / "cvat.xml").findall("track")[1][0].attrib
    assert [float(second[key]) for key in ("frame", "xtl", "ybr", "outside")] == [3, 100, 130, 0]
    with av.open(str(folder / "overlay.mp4")) as overlay:
        codec = overlay.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        close([frame.time for frame in overlay.decode()], np.arange(5) / 10, 1e-3)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--start", 9], "lower --start"),
        (["--start", 2, "--end", 1], "not after --start"),
        (["--start", "soon"], "is no time"),
        (["--split", "side"], "go together"),
        (["--align", "auto"], "needs two streams"),
        (["--offset", 1], "give both"),
        (["--thermal", "rtsp://127.0.0.1:1/a"], "cannot be paired with a recording"),
    ],
)
def test_flags_that_cannot_work_are_named(track, generated, more, message):
    track("--visible", generated / "corner" / "visible", *more, fails=message)
