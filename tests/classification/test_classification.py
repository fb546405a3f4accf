import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from helpers import close

from pura.classification import corruptions
from pura.classification.cifar_networks import CifarResNet
from pura.classification.images import open_images
from pura.classification.networks import load_classifier
from pura.classification.report import errors
from pura.classification.runner import Experiment
from pura.classification.streams import Stream
from pura.cli.main import main
from pura.errors import PuraError

LABELS = np.arange(10_000) % 10
COUNTS = [1000, 599, 359, 215, 129, 77, 46, 27, 16, 10]


@pytest.fixture
def classify(pura_command, tmp_path):
    rng = np.random.default_rng(0)
    np.savez("data.npz", images=rng.integers(0, 255, (50, 8, 8, 3), np.uint8), labels=LABELS[:50])
    safetensors.torch.save_file(CifarResNet(3, 10).state_dict(), "net.safetensors")
    start = ["classify", "--model", "resnet20", "--checkpoint", "net.safetensors", "--data", "data.npz"]
    start += ["--imbalance", "2", "--batch_size", "16", "--domains", "fog", "--json", "errors.json"]

    def run(*more, fails=None):
        return pura_command(*start, *more, fails=fails)

    run.start = start
    return run


@pytest.mark.parametrize(("imbalance", "total"), [(1, 10_000), (10, 4084), (100, 2478), (200, 2238)])
def test_the_published_stream_sizes(imbalance, total):
    stream = Stream(LABELS, imbalance=imbalance)
    assert len(set(stream.indices)) == len(stream.indices) == total


@pytest.mark.parametrize("varying", [False, True])
def test_class_counts_in_each_domain(varying):
    stream = Stream(LABELS, domains=15, varying=varying)
    counts = [np.bincount(stream.labels[stream.domains == domain]).tolist() for domain in range(15)]
    assert all(sorted(row, reverse=True) == COUNTS for row in counts)
    assert len(stream) == 581
    assert (counts == [COUNTS] * 15) != varying
    assert np.array_equal(np.concatenate([batch.indices for batch in stream]), stream.indices)
    assert (np.diff(stream.labels) != 0).sum() < 15 * 100


def test_a_stream_is_seeded_and_works_on_any_labels():
    names = np.array(["cat", "dog", "eel"] * 11)
    first, again, other = (Stream(names, imbalance=1, batch_size=8, seed=seed).indices.tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 32


def test_both_errors():
    labels, domains = np.array([0, 0, 0, 1, 2, 2]), np.array([0, 0, 0, 0, 1, 1])
    found = errors(labels, np.array([0, 0, 0, 0, 2, 2]), domains)
    assert found == pytest.approx({"error": 1 / 6, "class_error": 1 / 4})


@pytest.mark.parametrize("domain", corruptions.RECIPES)
@pytest.mark.parametrize("shape", [(32, 32, 3), (40, 27, 3)])
def test_a_corruption_is_seeded_and_leaves_the_picture_recognisable(generated, domain, shape):
    image = cv2.resize(cv2.imread(str(generated / "alley" / "visible" / "00000v.jpg")), shape[1::-1])
    first, again = (corruptions.corrupt(image, domain, np.random.default_rng(1)) for _ in range(2))
    assert first.shape == shape
    assert first.dtype == np.uint8
    assert np.array_equal(first, again)
    assert not np.array_equal(first, image)
    assert np.corrcoef(first.ravel(), image.ravel())[0, 1] > 0.2


def test_the_noises_have_the_recipes_strength():
    grey, rng = np.full((200, 200, 3), 0.5), np.random.default_rng(0)
    close([corruptions.gaussian_noise(grey, rng).std(), corruptions.shot_noise(grey, rng).std()], [0.1, 0.1], 0.002)
    close((corruptions.impulse_noise(grey, rng) != 0.5).mean(), 0.07, 0.003)
    close(corruptions.brightness(np.array([[[0.4, 0.2, 0], [0, 0, 0]]]), rng), [[[0.7, 0.35, 0], [0.3] * 3]])


def test_glass_blur_equals_the_pixel_by_pixel_sweep():
    x = np.random.default_rng(0).random((32, 32, 3))
    expected, rng = np.floor(255 * corruptions._smooth(x, 0.4)) / 255, np.random.default_rng(1)
    for _ in range(2):
        up, left = rng.integers(0, 2, (2, 30, 30))
        for row in range(31, 1, -1):
            for column in range(31, 1, -1):
                expected[row, column] = expected[row - up[row - 2, column - 2], column - left[row - 2, column - 2]]
    close(corruptions.glass_blur(x, np.random.default_rng(1)), corruptions._smooth(expected, 0.4))


def test_cifar_c_files_give_the_chosen_severity(tmp_path):
    np.save("labels.npy", np.tile(LABELS[:20], 5).astype(np.uint8))
    for name in ("frost", "snow", "saturate"):
        np.save(f"{name}.npy", np.arange(100, dtype=np.uint8)[:, None, None, None] + np.zeros((4, 4, 3), np.uint8))
    found = open_images(tmp_path, None, 32, severity=4)
    assert list(found.domains) == ["snow", "frost"]
    assert len(found.labels) == 20
    assert (found.domains["frost"](3) == 63).all()


@pytest.mark.parametrize("inner", ["", "fog", "fog/5"])
def test_image_folders_with_a_timm_model(classify, tmp_path, inner):
    for label in (2, 10, 1):
        (tmp_path / "photos" / inner / str(label)).mkdir(parents=True)
        for number in range(3):
            cv2.imwrite(f"photos/{inner}/{label}/{number}.png", np.full((20, 30, 3), label, np.uint8))
    found = open_images(tmp_path / "photos", ["fog" if inner else "clean"], 16)
    assert [next(iter(found.domains.values()))(index)[0, 0, 0] for index in (0, 3, 6)] == [1, 2, 10]
    torch.save(timm.create_model("test_resnet", num_classes=3).state_dict(), "timm.pth")
    assert (
        "tribe"
        in classify("--model", "test_resnet", "--checkpoint", "timm.pth", "--data", "photos", "--image_size", 32).out
    )


@pytest.mark.slow
def test_every_method_runs_and_the_report_is_written(classify, tmp_path):
    classify("--method", "all")
    found = json.loads((tmp_path / "errors.json").read_text())
    assert len(found) == 20
    assert all(0 <= entry["domains"]["fog"]["class_error"] <= 1 for entry in found.values())
    assert {"errors.csv", "over_time.png", "stream.png", "index.html"} <= {
        path.name for path in tmp_path.glob("output/classify/*")
    }


@pytest.mark.slow
def test_finished_methods_survive_an_interruption_but_not_other_settings(classify, tmp_path, monkeypatch):
    def stop_at_tent(experiment, spec):
        if spec.method == "tent":
            raise KeyboardInterrupt
        return usual(experiment, spec)

    usual = Experiment.run
    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "run", stop_at_tent)
        assert main([*classify.start, "--method", "bn", "tent"]) == 130
    assert list(json.loads((tmp_path / "errors.json").read_text())) == ["bn"]
    assert "bn is already finished" in classify("--method", "bn", "tent").err
    assert "already finished" not in classify("--method", "bn", "--varying").err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--subset", "net.safetensors"], "arrays have no file names"),
        (["--domains", "shotnoise"], "did you mean 'shot_noise'"),
        (["--imbalance", "0.5"], "does not exist"),
        (["--model", "resnet32"], "another architecture"),
        (["--model", "resnet2O"], "unknown model"),
        (["--data", "net.safetensors"], "not plain NumPy arrays"),
    ],
)
def test_a_wrong_option_is_one_line(classify, more, message):
    assert len(classify(*more, fails=message).errors) == 1


@torch.no_grad()
def test_the_public_resnet_gets_its_accuracy(real_data):
    data = np.load(real_data / "cifar10" / "test.npz")
    network = load_classifier("resnet20", real_data / "cifar10" / "resnet20.safetensors")
    batches = torch.from_numpy(data["images"][:1000]).permute(0, 3, 1, 2).split(100)
    predictions = torch.cat([network(batch / 255).argmax(1) for batch in batches]).numpy()
    close((predictions == data["labels"][:1000]).mean(), 0.9173, 0.02)


def test_unequal_classes_give_the_asked_imbalance_with_as_many_samples_as_they_allow():
    labels = np.repeat([0, 1, 2], [50, 1000, 1000])
    assert np.bincount(Stream(labels, imbalance=100, batch_size=1).labels).tolist() == [10, 1000, 100]
    assert np.bincount(Stream(labels, imbalance=4, batch_size=1).labels).tolist() == [50, 200, 100]


@pytest.mark.slow
def test_one_command_makes_a_table_over_imbalances_protocols_and_seeds(classify, tmp_path):
    grid = "--method", "none", "bn", "--imbalance", 1, 3, "--protocol", "f", "v", "--seeds", 1, 2
    printed = classify(*grid).out
    streams = json.loads((tmp_path / "errors.json").read_text())["streams"]
    chosen = [100 * one["methods"]["bn"]["error"] for one in streams if (one["protocol"], one["imbalance"]) == ("V", 3)]
    assert len(streams) == 8
    assert f"{np.mean(chosen):.1f} ± {np.std(chosen, ddof=1):.1f}" in printed.split("GLI-TTA-V")[1]
    written = {path.name for path in tmp_path.glob("output/classify/*")}
    assert {"errors_F.tex", "domains_V_3.csv", "F_1_seed2", "index.html"} <= written
    again = classify("--method", "none", "bn", "--imbalance", 3, "--protocol", "v", "--seeds", 1, 2)
    assert again.err.count("already finished") == 4


@pytest.mark.slow
def test_no_image_is_both_source_and_streamed_and_the_source_is_cached(classify, tmp_path):
    first = classify("--method", "ttac", "--imbalance", 1)
    assert "10 of the 50 images serve as source" in first.out
    assert "computing the gaussians" in first.err
    assert "computing" not in classify("--method", "ttac", "--imbalance", 2).err
    parts = open_images(tmp_path / "data.npz", ["clean"], 8).split()
    streamed, source = ({part.clean(index).tobytes() for index in range(len(part.labels))} for part in parts)
    assert (len(streamed), len(source), len(streamed & source)) == (40, 10, 0)


def test_a_list_chooses_a_subset_and_every_class_keeps_its_number(tmp_path):
    for name in ("n01", "n02", "n03"):
        (tmp_path / "c" / "fog" / "5" / name).mkdir(parents=True)
        for number in range(2):
            cv2.imwrite(f"c/fog/5/{name}/val_{number}.JPEG", np.zeros((8, 8, 3), np.uint8))
    (tmp_path / "ids.txt").write_text("n03/val_0.JPEG\r\n\r\nn01\\VAL_1.jpeg\r\nn03/val_1.JPEG")
    assert open_images(tmp_path / "c", None, 8, subset=tmp_path / "ids.txt").labels.tolist() == [0, 2, 2]
    labels = np.repeat([0, 1, 2], [4, 9, 2])
    assert np.bincount(Stream(labels, imbalance=1, capped=True).labels).tolist() == [4, 4, 2]


def class_folders(root, names):
    for name in names:
        Path(root, name).mkdir(parents=True)
        cv2.imwrite(f"{root}/{name}/a.png", np.zeros((8, 8, 3), np.uint8))


@pytest.mark.parametrize(
    ("names", "classes", "labels"),
    [("1 3 5 8 9", 10, [1, 3, 5, 8, 9]), ("1 2 3", 3, [0, 1, 2]), ("n01443537 n01498041", 1000, [1, 6])],
)
def test_folders_of_some_classes_keep_their_numbers(names, classes, labels):
    class_folders("data", names.split())
    assert open_images(Path("data"), None, 8, classes=classes).labels.tolist() == labels


def test_named_folders_of_some_classes_are_refused(classify):
    class_folders("data", ["cat", "dog"])
    classify("--data", "data", fails="2 class folders for a model with 10 classes")


def test_imagenet_c_is_read_in_its_group_folders_at_its_only_severity():
    class_folders("data/weather/fog/3", ["0", "1"])
    assert list(open_images(Path("data"), None, 8).domains) == ["fog"]
    with pytest.raises(PuraError, match="no severity 1"):
        open_images(Path("data"), None, 8, severity=1)


def test_a_severity_is_refused_where_the_data_has_one_level():
    class_folders("folders/fog", ["0", "1"])
    Path("arrays").mkdir()
    np.save("arrays/labels.npy", np.arange(10))
    np.save("arrays/fog.npy", np.zeros((10, 8, 8, 3), np.uint8))
    for folder in ("folders", "arrays"):
        with pytest.raises(PuraError, match="one level"):
            open_images(Path(folder), None, 8, severity=1)
