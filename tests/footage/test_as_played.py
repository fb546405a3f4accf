"""The right frame, at the right time, as a player shows it."""

import itertools
import struct
from pathlib import Path
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from helpers import close, lossless_video

from pura.datasets.synthetic import generate, write_sequence
from pura.errors import PuraError
from pura.footage.pairing import Footage
from pura.footage.prompts import read_prompts
from pura.footage.replay import Replay
from pura.footage.synchrony import estimate_offset
from pura.media.frame_names import times_in
from pura.media.images import read_image
from pura.media.video import Video, decoded, video_writer
from pura.scoring.metrics import overlap

NUMBERED = [np.full((48, 64, 3), 6 * number, np.uint8) for number in range(40)]


def encode(name, images, codec="libx264", options=None, rate=30):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, rate, options or {})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())
    return name


def number_of(image):
    return round(image.mean() / 6)


def first_picture(name):
    return next(Footage(name, None).pairs()).visible


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx265", {"x265-params": "keyint=12:min-keyint=12:bframes=4:b-adapt=0:scenecut=0:log-level=none"}),
        ("libx264", {"x264-params": "open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0"}),
    ],
)
def test_every_frame_of_a_video_with_open_gops_is_found(name, codec, options):
    video = Video.open(Path(encode(name, NUMBERED, codec, options)))
    for index in reversed(range(40)):
        pair = next(Footage(name, None, start=index / 30).pairs())
        assert (number_of(video[index].read()), number_of(pair.visible), pair.number) == (index, index, index + 1)
    assert [number_of(pair.visible) for pair in Replay(Footage(name, None)).pairs(38, 3)] == list(range(37, 1, -1))


@pytest.mark.parametrize(
    "name_of",
    [
        lambda seconds, nanoseconds: f"{1700000000 + seconds}.{nanoseconds:09d}",
        lambda seconds, nanoseconds: f"{1700000000 + seconds}.{nanoseconds}",
        lambda seconds, nanoseconds: f"cam0_{1700000000 + seconds}_{nanoseconds // 1000:06d}",
        lambda seconds, nanoseconds: f"{1700000000 + seconds}{nanoseconds:09d}",
        lambda seconds, nanoseconds: f"{1700000000 + seconds}{nanoseconds // 10**6:03d}",
        lambda seconds, nanoseconds: f"t{round(seconds + nanoseconds / 1e9, 6)}",
        lambda seconds, nanoseconds: f"2024-03-01T12-00-{seconds:02d}.{nanoseconds // 10**6:03d}",
        lambda seconds, nanoseconds: f"IMG_20240301_1200{seconds:02d}_{nanoseconds // 10**6:03d}",
    ],
)
def test_names_that_hold_times_give_the_order_the_rate_and_the_pairs(name_of):
    for folder, numbers in (("v", range(40)), ("t", range(6, 40, 3))):
        Path(folder).mkdir()
        for number in numbers:
            cv2.imwrite(f"{folder}/{name_of(*divmod(round((number / 30 + 8.5) * 1e9), 10**9))}.png", NUMBERED[number])
    footage = Footage("v", "t")
    pairs = list(footage.pairs())
    assert [number_of(pair.visible) for pair in pairs] == list(range(40))
    assert abs(footage.rate - 30) < 0.5
    assert [number_of(pair.thermal) for pair in pairs[6:]] == list(range(6, 40))
    assert pairs[0].thermal is None


@pytest.mark.parametrize(
    "pattern", ["{:05d}v", "20240301_120000_{:03d}", "clip1.{:04d}", "v1.2_{}", "1700000000_{:04d}"]
)
def test_a_counter_is_no_time(pattern):
    assert times_in([f"{pattern.format(number)}.jpg" for number in range(1, 150)]) is None


def test_a_bare_stream_has_the_rate_in_its_bitstream_or_the_given_one():
    encode("a.h264", NUMBERED, rate=30)
    for footage in (Footage(encode("a.mp4", NUMBERED), "a.h264"), Footage("a.h264", "a.mp4", rates=[30])):
        assert [number_of(pair.thermal) for pair in footage.pairs()] == list(range(40))
    close(Footage("a.h264", None).times()[30], 1)


def test_a_clean_aperture_is_cut_out():
    image = np.zeros((48, 64, 3), np.uint8)
    image[8:40, 16:56] = 200
    content = Path(encode("whole.mp4", [image] * 3)).read_bytes()
    place = content.index(b"avcC") - 4
    aperture = struct.pack(">I4s8i", 40, b"clap", 40, 1, 32, 1, 4, 1, 0, 1)
    content = bytearray(content[:place] + aperture + content[place:])
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        size = content.rindex(parent, 0, place) - 4
        struct.pack_into(">I", content, size, struct.unpack_from(">I", content, size)[0] + len(aperture))
    Path("cut.mp4").write_bytes(content)
    video = Video.open(Path("cut.mp4"))
    for picture in (first_picture("cut.mp4"), video[1].read(), next(video.images(None, 0))):
        assert picture.shape == (32, 40, 3)
        assert picture.min() > 170


def test_interlaced_video_has_no_combs():
    image = np.zeros((48, 64, 3), np.uint8)
    image[0::2, 8:24] = image[1::2, 40:56] = 220
    picture = first_picture(encode("a.mp4", [image] * 3, options={"x264-params": "tff=1", "qp": "5"})).astype(int)
    assert np.abs(np.diff(picture, axis=0)).mean() < 5
    assert picture.max() > 180


def test_ycgco_video_is_read_by_its_formula():
    encode("a.mp4", [np.full((48, 64, 3), (150, 120, 100), np.uint8)] * 2, options={"x264-params": "colormatrix=YCgCo"})
    with av.open("a.mp4") as container:
        y, cg, co = (bytes(plane)[0] for plane in next(container.decode()).planes)
    y, cg, co = (y - 16) / 219, (cg - 128) / 224, (co - 128) / 224
    close(first_picture("a.mp4")[0, 0], 255 * np.array([y - cg + co, y + cg, y - cg - co]), 4)


@pytest.mark.slow
def test_hdr_video_is_tone_mapped():
    """Shown as it is coded, PQ looks washed out: its colours are pale, and its reference white is grey."""
    image = np.full((48, 64, 3), round(0.58 * 255), np.uint8)  # 203 nits
    image[:, 32:] = 140, 110, 100
    tags = {"x264-params": "colormatrix=bt2020nc:transfer=smpte2084:colorprim=bt2020"}
    shown = first_picture(encode("a.mp4", [image] * 2, options=tags)).astype(int)
    assert shown[24, 8].min() > image[24, 8].max() + 3
    assert np.ptp(shown[24, 56]) > 1.5 * np.ptp(image[24, 56])


def test_what_we_write_is_tagged_and_keeps_its_colours():
    with video_writer(Path("a.mp4")) as write:
        write(np.full((48, 64, 3), (220, 40, 30), np.uint8))
    with av.open("a.mp4") as container:
        frame = next(container.decode())
        assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)
    close(first_picture("a.mp4")[9, 9], [220, 40, 30], 4)


@pytest.mark.parametrize(("visible", "thermal"), [(9, 4), (4, 9)])
def test_footage_goes_on_with_the_stream_that_is_left(visible, thermal):
    grey = [image[..., 0] for image in NUMBERED]
    footage = Footage(lossless_video("v.mkv", grey[:visible]), lossless_video("t.mkv", grey[:thermal]))
    pairs = list(footage.pairs())
    assert [number_of(pair.leading) for pair in pairs] == list(range(9))
    assert len(footage.times()) == 9
    assert sum(pair.visible is None or pair.thermal is None for pair in pairs) == 5


@pytest.mark.slow
@pytest.mark.parametrize("late", [0, 25, -12])
def test_the_offset_of_real_streams_is_found_from_their_motion(real_data, late):
    paths = [sorted(Path(real_data, "GTOT/Quarreling", stream).iterdir()) for stream in "vi"]
    for name, images, skipped in zip("vt", paths, (max(-late, 0), max(late, 0)), strict=True):
        encode(f"{name}.mp4", [cv2.resize(read_image(path), (320, 240)) for path in images[skipped:200]], rate=25)
    offset = estimate_offset(Footage("v.mp4", "t.mp4"))
    assert offset == (pytest.approx(late / 25, abs=0.041) if late else None)


def test_unaligned_streams_are_aligned_without_a_flag_and_aligned_ones_are_left(pura_command):
    visible, thermal, boxes = map(np.array, zip(*itertools.islice(generate(120, seed=1), 20, 32), strict=True))
    lossless_video("v.mkv", visible, pixels="bgr0")
    lossless_video("aligned.mkv", thermal[..., 0])
    lossless_video("cropped.mkv", thermal[:, 50:230, 15:255, 0])
    command = "track", "--visible", "v.mkv", "--box", ",".join(map(str, boxes[0])), "--no_overlay", "--thermal"
    for name, more in (("aligned", []), ("cropped", []), ("off", ["--align", "off"])):
        pura_command(*command, "cropped.mkv" if name == "cropped" else "aligned.mkv", "--results_dir", name, *more)
    assert Path("aligned/boxes.txt").read_text() == Path("off/boxes.txt").read_text()
    corner = cv2.perspectiveTransform(np.zeros((1, 1, 2)), np.loadtxt("cropped/homography.txt"))
    close(corner[0, 0], [15, 50], 3)


def test_backward_gives_the_frames_before_each_first_box(pura_command):
    write_sequence(Path("street"), 14)
    labels = np.loadtxt("street/init.txt", delimiter=",")
    boxes = "--box", ",".join(map(str, labels[10])) + "@0.4", "--box", "9,9,20,20@5"
    pura_command("track", "--visible", "street/visible", *boxes, "--backward", "--results_dir", "out")
    Path("reversed").mkdir()
    for number, frame in enumerate(sorted(Path("street/visible").iterdir())[10::-1]):
        (Path("reversed") / f"{number:03}{frame.suffix}").write_bytes(frame.read_bytes())
    pura_command("track", "--visible", "reversed", "--box", ",".join(map(str, labels[10])), "--results_dir", "forward")
    found = np.loadtxt("out/boxes.txt")[:, :4]
    assert found[10::-1] == pytest.approx(np.loadtxt("forward/boxes.txt")[:, :4], abs=0.01)
    assert overlap(found[10:], labels[10:]).min() > 0.6
    assert len(ElementTree.parse("out/cvat.xml").findall("track")) == 1  # the second box lies after the end


@pytest.mark.parametrize(
    "text",
    [
        'frame,x,y,w,h\n1,"1,020.25",200,30,40',
        "frame,label,note,x,y,w,h\n1,red car,,1020.25,200,30,40",
        'frame;label;x;y;w;h;lost\n1;"car; red";1020,25;200;30;40;',
        "My boxes\n\n,Frame,Left,Top,Width,Height\n0,1,1020.25,200,30,40",
        "# frame x y w h\n1 1020.25  200 30 40",
        "1,1,1021.25,201,30,40,-1,-1,-1,-1",
    ],
)
def test_a_table_of_boxes_is_read_whatever_its_cells_hold(text):
    Path("boxes.csv").write_text(text)
    assert [prompt[:3] for prompt in read_prompts(Path("boxes.csv"))] == [(1, [1020.25, 200, 30, 40], 1)]


@pytest.mark.parametrize("row", ["1,,200,30,40", "1,1,020.25,200,30,40", "1,#N/A,200,30,40", "1,(5),200,30,40"])
def test_a_row_that_could_shift_its_columns_is_refused(row):
    Path("boxes.csv").write_text(f"frame,x,y,w,h\n{row}")
    with pytest.raises(PuraError, match="line 2"):
        read_prompts(Path("boxes.csv"))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.ts", "libx264", {"x264-params": "keyint=10:bframes=3:b-adapt=0:scenecut=0"}),
        ("a.ts", "libx264", {"x264-params": "open-gop=1:keyint=10:bframes=3:b-adapt=0:scenecut=0"}),
        ("a.avi", "libx264", {"x264-params": "keyint=10:bframes=2:b-adapt=0:scenecut=0"}),
        ("a.avi", "mpeg4", {"g": "10", "bf": "2", "qmax": "2"}),
        ("a.h264", "libx264", {"x264-params": "keyint=10:scenecut=0"}),
    ],
)
def test_a_video_without_an_index_plays_backward_in_linear_time(name, codec, options, monkeypatch):
    def counted(*arguments):
        for frame in decoded(*arguments):
            decodes.append(frame)
            yield frame

    monkeypatch.setattr("pura.footage.sources.decoded", counted)
    monkeypatch.setattr("pura.footage.replay._BLOCK_BYTES", 40 * NUMBERED[0].nbytes)
    decodes = []
    replay = Replay(Footage(encode(name, NUMBERED * 10, codec, options), None))
    found = [(pair.number, number_of(pair.visible)) for pair in replay.pairs(400, 1)]
    assert found == [(number, (number - 1) % 40) for number in range(400, 0, -1)]
    assert len(decodes) < 3.5 * 400


def test_interlaced_hdr_video_is_tone_mapped_as_progressive_is():
    hdr = "transfer=smpte2084:colorprim=bt2020:colormatrix=bt2020nc"
    images = [np.full((48, 64, 3), (130, 110, 90), np.uint8)] * 2
    progressive = first_picture(encode("p.mp4", images, options={"x264-params": hdr}))
    close(first_picture(encode("i.mp4", images, options={"x264-params": f"{hdr}:tff=1"})), progressive.astype(int), 3)


def test_flirs_own_format_is_named():
    Path("walk.seq").write_bytes(b"FFF\0" + bytes(500))
    with pytest.raises(PuraError, match="FLIR's own format"):
        first_picture("walk.seq")
