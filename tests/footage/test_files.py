"""Video files as cameras and editors leave them, and results beside a user's own files."""

import errno
import pathlib
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import close
from PIL import Image

from pura import PuraError
from pura.datasets.registry import BENCHMARKS
from pura.footage.pairing import Footage
from pura.media.video import Video, decoded

RAMP = [np.full((48, 64, 3), 6 * index, np.uint8) for index in range(40)]


def encode(path, images=RAMP, codec="libx264", times=None, tracks=1, options=None, **settings):
    with av.open(path, "w") as container:
        streams = [container.add_stream(codec, 25, options or {"g": "10"}) for _ in range(tracks)]
        for stream in streams:
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            for name, value in settings.items():
                setattr(stream.codec_context, name, value)
        for time, image in zip(times or range(len(images)), images, strict=True):
            for track, stream in enumerate(streams):
                frame = av.VideoFrame.from_ndarray(255 - image if track else image, "rgb24")
                frame.pts = time
                container.mux(stream.encode(frame))
        for stream in streams:
            container.mux(stream.encode())
    return path


def levels(images):
    return [round(float(image.mean()) / 6) for image in images]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
@pytest.mark.parametrize("start", [0.04, 0.4, 0.93])
def test_a_later_start_gives_the_same_pairs(name, start):
    footage = encode(name, codec="mpeg4" if name.endswith("avi") else "libx264"), encode("t.mp4")
    whole, later = (list(Footage(*footage, offset=0.2, start=time).pairs()) for time in (0, start))
    for found, expected in zip(later[::-1], whole[::-1], strict=False):
        assert found[:2] == expected[:2]
        assert np.array_equal(found.visible, expected.visible)
        assert np.array_equal(found.thermal, expected.thermal)
    assert len(later) == 45 - np.ceil(start * 25 - 0.01)  # thermal goes on alone for 5 frames


def test_full_range_video_keeps_its_levels():
    assert levels(pair.visible for pair in Footage(encode("a.mp4", pix_fmt="yuvj420p"), None).pairs()) == list(
        range(40)
    )


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.webm", "libvpx")])
def test_a_matroska_file_that_is_cut_short_is_warned_of(pura_command, tiny, name, codec):
    command = "track", "--config", tiny, "--visible", name, "--box", "9,9,20,20", "--no_overlay", "--overwrite"
    encode(name, np.random.default_rng(0).integers(0, 255, (40, 48, 64, 3), np.uint8), codec)
    assert "cut short" not in pura_command(*command).err
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 2 // 3])
    assert "of 40 frames could be decoded" in pura_command(*command).err


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
    ],
)
def test_a_display_matrix_may_mirror(matrix, shown):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :32] = 200
    content = Path(encode("a.mp4", [image] * 2)).read_bytes()
    at, (a, b, c, d) = content.index(b"tkhd") + 44, (value << 16 for value in matrix)
    Path("a.mp4").write_bytes(content[:at] + struct.pack(">9i", a, b, 0, c, d, 0, 0, 0, 1 << 30) + content[at + 36 :])
    assert np.abs(next(Footage("a.mp4", None).pairs()).visible.astype(int) - shown(image)).mean() < 3


def test_photos_are_upright_in_footage_and_as_stored_in_a_benchmark():
    Path("a/img").mkdir(parents=True)
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(RAMP[9]).save("a/img/1.jpg", exif=exif)
    Path("a/groundtruth.txt").write_text("1,1,9,9")
    assert next(Footage("a/img", None).pairs()).size == (48, 64)
    assert BENCHMARKS["custom"].open(Path("a")).frame(0).shape == (48, 64, 6)


def test_two_tracks_of_one_file_are_named_by_number():
    encode("a.mkv", tracks=2)
    pair = next(Footage("a.mkv#1", "a.mkv#2").pairs())
    close([pair.visible.mean(), pair.thermal.mean()], [0, 255], 2)
    for thermal, message in (("a.mkv", "the same track; name the two"), ("a.mkv#3", "has 2 video tracks")):
        with pytest.raises(PuraError, match=message):
            next(Footage("a.mkv", thermal).pairs())


def test_an_mp4_that_was_cut_without_encoding_has_the_frames_that_a_player_shows():
    video = Video.open(Path(encode("a.mp4", times=range(-5, 35))))
    assert levels(video.images(None, 0)) == list(range(5, 40))
    assert len(video) == 35


@pytest.mark.parametrize("rows", [7, 9])
def test_an_avi_with_dropped_frames_fits_labels_of_either_count(rows):
    Path("a").mkdir()
    encode("a/visible.avi", [RAMP[at] for at in (0, 1, 2, 5, 6, 7, 8)], "mpeg4", [0, 1, 2, 5, 6, 7, 8])
    Path("a/groundtruth.txt").write_text("1,1,9,9\n" * rows)
    sequence = BENCHMARKS["custom"].open(Path("a"))
    assert levels(frame[..., :3] for frame in sequence.frames()) == [0, 1, *[2] * (rows - 6), 5, 6, 7, 8]
    assert levels([sequence.frame(rows - 3)[..., :3]]) == [6]


def test_one_damaged_h265_packet_does_not_end_the_video():
    encode("a.mp4", codec="libx265", options={"x265-params": "keyint=10:bframes=0:log-level=none"})
    with av.open("a.mp4") as container:
        at = [packet.pos for packet in container.demux()][15]
    content = Path("a.mp4").read_bytes()
    Path("a.mp4").write_bytes(content[:at] + b"\xff" * 6 + content[at + 6 :])
    assert [pair.number for pair in Footage("a.mp4", None).pairs()] == list(range(1, 41))


def test_a_camera_that_has_no_frame_yet_is_waited_for():
    class Camera:
        def demux(self, video):
            if waits.pop():
                raise av.BlockingIOError(errno.EAGAIN, "try again")
            return container.demux(video=video)

    waits = [False, True, True]
    with av.open(encode("a.mp4")) as container:
        assert len(list(decoded(Camera()))) == 40


def test_an_anamorphic_overlay_has_the_displays_shape(pura_command, tiny):
    encode("a.mp4", RAMP[:2], sample_aspect_ratio=Fraction(2))
    pura_command("track", "--config", tiny, "--visible", "a.mp4", "--box", "9,9,20,20")
    assert next(Footage("output/track/overlay.mp4", None).pairs()).size == (128, 48)


@pytest.mark.parametrize("name", ["mot.txt", "cvat.xml", "overlay.mp4", "tracks.csv", "events.csv", "shift.txt"])
def test_a_users_own_file_is_never_replaced(pura_command, tiny, name):
    Path(name).write_text("mine")
    command = "track", "--config", tiny, "--visible", encode("a.mp4", RAMP[:2]), "--box", "9,9,20,20", "--no_overlay"
    pura_command(*command, "--results_dir", ".", fails=f"{name}: would be replaced")
    assert Path(name).read_text() == "mine"


@pytest.mark.parametrize("name", ["tracks", "cvat"])
def test_a_full_disk_leaves_the_files_of_one_run(pura_command, tiny, monkeypatch, name):
    def full(path, *arguments, **options):
        if path.name.startswith(name):
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, *arguments, **options)

    command = "track", "--config", tiny, "--visible", encode("a.mp4", RAMP[:3]), "--results_dir", "out", "--overwrite"
    pura_command(*command, "--box", "9,9,20,20")
    before, usual = {path: path.read_bytes() for path in Path("out").iterdir()}, pathlib.Path.open
    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "open", full)
        pura_command(*command, "--box", "19,19,20,20", fails="No space left on device")
    assert all(path.read_bytes() == content for path, content in before.items())
