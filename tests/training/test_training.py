import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import torch
import yaml
from helpers import TINY, close, python
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import default_collate

from pura import PuraError
from pura.config import Config, load_config
from pura.datasets.packaged import rgbt_files
from pura.datasets.synthetic import write_sequence
from pura.media.packed import open_packed, pack
from pura.models.checkpoint import load_weights, read_weights
from pura.models.network import Network
from pura.parameter.trained import TrainedWeights
from pura_train.actors.box import BoxActor, focal_loss, gaussian_target
from pura_train.actors.score import ScoreActor
from pura_train.cli import main
from pura_train.data.crop import Crop
from pura_train.data.sampler import Sampler
from pura_train.data.scene import rotate
from pura_train.data.sources import gather, sequences_in
from pura_train.distributed import World, join_world
from pura_train.loader import Batching, load_batches
from pura_train.trainer import lr_factor

CPU = World(0, 1, torch.device("cpu"))


def write_config(path, steps=(4, 2), batch_size=4, **train):
    stages = {
        f"stage{number}": {"epochs": 1, "samples_per_epoch": count * batch_size, "batch_size": batch_size, "lr": 3e-3}
        for number, count in enumerate(steps, 1)
    }
    data = {"cached_images": 500, "center_jitter": 0.7}
    path.write_text(yaml.safe_dump(TINY | {"data": data, "train": TINY["train"] | stages | train}))
    return path


def train(config, data, save_dir, *more):
    return main(
        [*map(str, ("--script", "pura", "--config", config, "--data_dir", data, "--save_dir", save_dir, *more))]
    )


def weights_in(save_dir, stage):
    return read_weights(TrainedWeights("config", save_dir).final(stage))


def sampler_of(root, config):
    return Sampler(gather(root, config.data)[0], config, 0, (0,))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Both stages on generated sequences, and a batch from another one."""
    root = tmp_path_factory.mktemp("trained")
    for seed in range(5):
        write_sequence(root / ("data" if seed else "held_back") / f"walk{seed}", 16, seed)
    config = write_config(root / "config.yaml", (150, 300), 8, grad_clip=5, dense_boxes=True)
    # At the usual size, a box beside the target would lie in the same cell.
    config.write_text(config.read_text().replace("search_size: 64", "search_size: 96\n  search_factor: 3"))
    assert train(config, root / "data", root, "--set", "data.holdout=0.25", "train.validation_samples=16") == 0
    sampler = sampler_of(root / "held_back", load_config(config))
    return root, default_collate([sampler[index] for index in range(96)])


@torch.no_grad()
def measures(actor, trained, stage=None):
    root, batch = trained
    network = Network(load_config(root / "config.yaml").model)
    if stage:
        load_weights(network, TrainedWeights("config", root).final(stage))
    return actor(network).eval()(batch).measures


@pytest.mark.slow
def test_stage_1_learns_to_find_the_box(trained):
    assert measures(BoxActor, trained, 1)["iou"] > max(measures(BoxActor, trained)["iou"] + 0.3, 0.6)


def test_stage_2_changes_only_the_score_heads_and_they_tell_boxes_apart(trained):
    before, after = (weights_in(trained[0], stage) for stage in (1, 2))
    changed = {".".join(key.split(".")[:2]) for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"score_heads.0", "score_heads.1"}
    found = measures(ScoreActor, trained, 2)
    assert found["accuracy"] > 0.75
    assert found["positive"] - found["negative"] > 0.35


def test_tensorboard_has_losses_and_pictures(trained):
    tags = EventAccumulator(str(trained[0] / "tensorboard" / "pura" / "config" / "stage1")).Reload().Tags()
    assert {"train/loss", "validation/iou"} <= set(tags["scalars"])
    assert "validation/samples" in tags["images"]


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, generated, capsys):
    config = write_config(tmp_path / "config.yaml", (40, 3), checkpoint_steps=2)
    command = ["-m", "pura_train", "--config", config, "--data_dir", generated, "--save_dir", "killed"]
    progress = TrainedWeights("config", tmp_path / "killed").final(1).with_suffix(".resume")
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL) as process:
        while not progress.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < torch.load(progress, weights_only=True)["step"] < 40
    assert train(config, generated, "killed") == train(config, generated, "whole") == 0
    torch.testing.assert_close(weights_in(tmp_path / "killed", 2), weights_in(tmp_path / "whole", 2), rtol=0, atol=0)
    assert train(config, generated, "killed", "--set", "train.stage1.lr=1") == 1
    assert "stage.lr was 0.003, now 1" in capsys.readouterr().err
    changed = shutil.copytree(generated, tmp_path / "changed")
    shutil.copy(changed / "bridge/visible/00009v.jpg", changed / "alley/visible/00002v.jpg")
    assert train(config, changed, "killed") == 1
    assert "fingerprint has changed" in capsys.readouterr().err


@pytest.mark.slow
def test_two_processes_and_accumulation_give_the_whole_batchs_gradient(tmp_path, generated):
    write_config(tmp_path / "config.yaml", (1, 1), grad_clip=1e9)
    (tmp_path / "rank.py").write_text("""
import pathlib, sys, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from pura.config import load_config
from pura_train.actors.box import BoxActor
from pura_train.distributed import join_world
from pura_train.train_settings.pura import Settings, run

def keep(optimizer, *_):
    torch.save([value.grad for value in optimizer.param_groups[0]["params"]], f"rank{world.rank}.pt")

# Batch statistics and stochastic depth depend on how a batch is cut.
BoxActor.train = lambda actor, mode=True: torch.nn.Module.train(actor, False)
register_optimizer_step_pre_hook(keep)
with join_world() as world:
    config = load_config("config.yaml", ["train.stage1.micro_batch=1"])
    run(Settings(config, "config", pathlib.Path(sys.argv[1]), pathlib.Path("."), world, (1,)))
""")
    local = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    python("-m", "torch.distributed.run", "--nproc-per-node=2", *local, "rank.py", generated)
    first, second = (torch.load(f"rank{rank}.pt", weights_only=True) for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    config = load_config("config.yaml")
    torch.manual_seed(0)
    actor, sampler = (
        BoxActor(Network(config.model)).eval(),
        Sampler(gather(generated, config.data)[0], config, 0, (0, 1, 0)),
    )
    loss = actor(default_collate([sampler[index] for index in range(4)])).loss
    torch.testing.assert_close(first, list(torch.autograd.grad(loss, list(actor.trained_parameters().values()))))
    assert len(list(tmp_path.glob("tensorboard/**/events*"))) == 1


@pytest.mark.parametrize(("ranks", "micro_batch"), [(1, 12), (2, 4), (3, 1), (4, 32)])
def test_ranks_and_passes_share_each_steps_samples_without_overlap(ranks, micro_batch):
    stage = Config().train.stage1.model_copy(update={"batch_size": 12, "micro_batch": micro_batch})
    parts = [part for rank in range(ranks) for part in Batching(stage, World(rank, ranks, CPU.device)).indices([5])]
    assert sorted(index for part in parts for index in part) == list(range(60, 72))
    assert max(map(len, parts)) <= micro_batch


def test_lmdb_gives_the_files_samples_also_in_workers(tmp_path, generated):
    config = Config.model_validate(TINY)
    pack(generated, tmp_path / "packed")
    indices = [range(3), range(3, 6)]
    from_files = list(load_batches(sampler_of(generated, config), indices, 0, CPU))
    from_lmdb = list(load_batches(sampler_of(open_packed(tmp_path / "packed"), config), indices, 2, CPU))
    torch.testing.assert_close(from_lmdb, from_files, rtol=0, atol=0)


def test_stills_patches_and_single_modality_sequences_mix(tmp_path, dataset):
    shutil.rmtree(dataset / "alley" / "infrared")
    for modality, name in (("visible", "00000v.jpg"), ("infrared", "00000i.jpg")):
        (dataset / "stills" / modality).mkdir(parents=True)
        shutil.copy(dataset / "bridge" / modality / name, dataset / "stills" / modality / "a.jpg")
    (dataset / "stills" / "labels").mkdir()
    (dataset / "stills" / "labels" / "a.txt").write_text("0 0.5 0.5 0.1 0.2\n")
    config = load_config("small")
    sampler = sampler_of(dataset, config)
    assert [len(pool.items) for pool in sampler.pools] == [3, 1, 1, 3]
    batch = default_collate([sampler[index] for index in range(6)])
    torch.testing.assert_close(sampler[4], type(batch)(*(part[4] for part in batch)))
    actor = BoxActor(Network(config.model), dense_boxes=True, own_statistics=0.5)
    actor(batch).loss.backward()
    assert all(value.grad.isfinite().all() for value in actor.trained_parameters().values())


@pytest.mark.parametrize(("row", "reason"), [("0,0,0,0", "only empty boxes"), ("900,900,9,9", "outside the image")])
def test_a_sampler_with_nothing_usable_says_why(dataset, row, reason):
    (dataset / "corner" / "visible.txt").write_text(f"{row}\n" * 6)
    with pytest.raises(PuraError, match=f"no usable training sample.*{reason}"):
        sampler_of(dataset / "corner", Config.model_validate(TINY))[0]


def test_the_focal_loss_and_its_target():
    target = gaussian_target(torch.tensor([[0.52, 0.27, 0.25, 0.25]]), 16)[0]
    # For a 4 × 4 box the radius is 1, so σ is 1/2.
    close(target[4, 7:11], np.exp([-2, 0, -2, -8]), 1e-6)
    expected = -(0.2**2) * np.log(0.8) - 0.5**4 * 0.3**2 * np.log(0.7)
    close(focal_loss(torch.tensor([0.8, 0.3]), torch.tensor([1, 0.5])), expected, 1e-6)


def test_the_rate_drops_to_a_tenth_from_epoch_11():
    assert [lr_factor(Config().train.stage1, step, 100) for step in (0, 999, 1000)] == [1, 1, 0.1]


def test_a_benchmarks_test_sequence_trains_only_when_asked_for_by_name(tmp_path, generated):
    labels = (rgbt_files() / "RGBT234" / "rgbt234_gt" / "elecbike3" / "visible.txt").read_text()
    (tested := tmp_path / "all" / "RGBT234" / "elecbike3" / "visible").mkdir(parents=True)
    for number in range(len(labels.splitlines())):
        (tested / f"{number}.jpg").touch()
    tested.with_suffix(".txt").write_text(labels)
    shutil.copytree(generated / "alley", tmp_path / "all" / "own" / "elecbike3")

    def folders(root, dataset=None):
        return [one.folder.parent.name for one in sequences_in(gather(root, Config().data, dataset)[0])]

    assert folders(tmp_path / "all") == ["own"]
    assert folders(tmp_path / "all" / "RGBT234") == ["RGBT234"]
    assert sorted(folders(tmp_path / "all", "rgbt234")) == ["RGBT234", "own"]


def test_lashers_own_variable_comes_before_the_general_one(tmp_path, generated, monkeypatch, capsys):
    monkeypatch.setenv("PURA_DATA_DIR", str(generated))
    monkeypatch.setenv("PURA_LASHER_DIR", str(generated / "corner"))
    assert main(["--config", str(write_config(tmp_path / "config.yaml", (1, 1))), "--stage", "1"]) == 0
    assert "corner: 1 for training" in capsys.readouterr().err


def test_the_focal_loss_is_finite_in_half_precision():
    assert focal_loss(torch.tensor([1.0, 0.0]).half(), torch.tensor([0.0, 1.0])).isfinite()


@pytest.mark.parametrize(("angle", "stretch"), [(0.6, 1), (-1.2, 1.3), (0, 0.7)])
def test_a_turned_ellipse_still_fills_its_box(angle, stretch):
    image = cv2.ellipse(np.zeros((128, 128, 3), np.uint8), (60, 70), (24, 10), 0, 0, 360, (255,) * 3, -1)
    rotate(crop := Crop([image], np.array([36.0, 60, 49, 21])), angle, stretch)
    parts = cv2.connectedComponents((crop.images[0][..., 0] > 127).astype(np.uint8))[1]  # the border is mirrored
    close(cv2.boundingRect((parts == parts[70, 60]).astype(np.uint8)), crop.box, 1.6)


def test_the_other_ranks_wait_for_as_long_as_the_first_validates(monkeypatch):
    asked = {}
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, **options: asked.update(options))
    for name in ("get_rank", "destroy_process_group"):
        monkeypatch.setattr(torch.distributed, name, lambda: 0)
    with join_world():
        assert asked["timeout"].days >= 1
