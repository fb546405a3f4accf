import gc
import os
import shutil
import tarfile
from types import SimpleNamespace

import pytest
import torch
import yaml
from helpers import ROOT, TINY, require

import pura.plugins
from pura.cli.main import main
from pura.config import Config
from pura.datasets.registry import BENCHMARKS
from pura.datasets.synthetic import write_sequence
from pura.models.checkpoint import save_weights
from pura.models.encoders.registry import ENCODERS
from pura.models.network import Network
from pura.tta.registry import ADAPTERS, PREPROCESSORS
from pura_train.actors.registry import ACTORS
from pura_train.data.kinds.registry import KINDS

REGISTRIES = ADAPTERS, PREPROCESSORS, BENCHMARKS, ENCODERS, ACTORS, KINDS


def pytest_configure():
    # Workers that each take every core slow one another several times over. Their children inherit the variable.
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)


def pytest_collection_modifyitems(config, items):
    """Slow tests run only when asked for. The longest files go first, so that no worker ends with one."""
    if not (os.environ.get("PURA_TEST_EVERYTHING") or config.option.markexpr):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
    longest = (
        "test_installed.py",
        "test_training.py",
        "test_onnx.py",
        "test_page.py",
        "test_explaining.py",
        "test_keeping_work.py",
        "test_runs.py",
    )
    items.sort(key=lambda item: item.path.name not in longest)


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all of torch's objects


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("PURA_") and name.endswith("_DIR")]:
        monkeypatch.delenv(name)
    pura.plugins.LOADED.clear()
    torch.manual_seed(0)
    registries = [(registry, dict(registry)) for registry in REGISTRIES]
    yield
    for registry, entries in registries:
        registry.clear()
        registry.update(entries)


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT / os.environ.get("PURA_TEST_DATA", "../shared/data")
    require(folder.is_dir(), "needs the benchmark samples that docs/development.md lists; set PURA_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def published(real_data, tmp_path_factory):
    """Unpacks a published tracker's results by name."""
    root = tmp_path_factory.mktemp("published")

    def unpack(name):
        if not (root / name).exists():
            with tarfile.open(real_data / "results" / f"{name}.tar.gz") as archive:
                archive.extractall(root, filter="data")
        return root / name

    return unpack


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """Three short sequences in RGBT234's layout. Not to be changed: `dataset` is a copy."""
    root = tmp_path_factory.mktemp("generated") / "sequences"
    for seed, (name, frames) in enumerate({"alley": 8, "bridge": 12, "corner": 6}.items()):
        write_sequence(root / name, frames, seed)
    return root


@pytest.fixture
def dataset(generated, tmp_path):
    return shutil.copytree(generated, tmp_path / "données 数据")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The config of a very small ViT tracker with random weights."""
    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    save_weights(Network(Config.model_validate(TINY).model), folder / "tiny.safetensors")
    (folder / "tiny.yaml").write_text(yaml.safe_dump(TINY | {"test": {"checkpoint": "tiny.safetensors"}}))
    return folder / "tiny.yaml"


@pytest.fixture
def pura_command(capsys):
    """Runs `pura` in this process. With `fails`, it must end in one error line that holds those words."""

    def run(*arguments, fails=None):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        errors = [line[line.index("error: ") :] for line in err.splitlines() if "error: " in line]
        assert "Traceback" not in err
        assert bool(code) == bool(errors) == (fails is not None), err
        assert fails is None or fails in errors[0], errors
        return SimpleNamespace(out=out, err=err, errors=errors)

    return run


@pytest.fixture
def pages():
    """Opens a new browser tab each time that it is called. The fixture fails if a page's script does."""
    from playwright.sync_api import Error, expect, sync_playwright

    def new_page():
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.on("pageerror", lambda error: errors.append(error))
        return page

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        except Error:
            require(False, "needs chromium on the path, or playwright install chromium")
        errors = []
        expect.set_options(timeout=60_000)
        yield new_page
        assert not errors
