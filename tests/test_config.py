import re

import pytest
from helpers import ROOT

from pura import PuraError, config
from pura.config import load_config


def test_vitb_256_is_the_papers_setting():
    paper = load_config("vitb_256")
    assert paper.model_copy(update={"tta": config.Tta()}) == config.Config()
    first, second = paper.train.stage1, paper.train.stage2
    assert (first.epochs, first.samples_per_epoch, first.batch_size, first.lr) == (15, 60_000, 4 * 32, 1e-4)
    assert (second.epochs, second.samples_per_epoch, second.batch_size, second.lr) == (5, 20_000, 64, 1e-4)


def test_a_config_as_people_save_it(tmp_path):
    (tmp_path / "my.yaml").write_bytes(
        "\ufeff# mine\r\n\r\nTRAIN:\r\n  Stage1: {LR: 1e-3, Schedule: Cosine}\r\ntest:\r\n".encode()
    )
    loaded = load_config(tmp_path / "my.yaml", ["test.window=0.25", "tta.options.pura.interval=5"])
    assert (loaded.train.stage1.lr, loaded.test.window, loaded.tta.options) == (1e-3, 0.25, {"pura": {"interval": 5}})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("test: {windw: 1}", "did you mean 'window'"),
        ("test: {window: 2}", "test.window"),
        ("model: {search_size: 1000000}", "1024"),
        ("test: {window: 1}\ntest: {size_rate: 1}", "line 2.*set twice"),
        ("test:\n\twindow: 1", "line 2"),
        ("format: 99", "newer"),
        ("test: !!python/object/apply:builtins.print [ran]", "plain YAML"),
        pytest.param("test: " + "[" * 5000, "over the limit", id="deep"),
        pytest.param(
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "over the limit",
            id="aliases",
        ),
        pytest.param("#" * 2**19, "over the limit", id="long"),
        ("test: &self {window: *self}", "over the limit"),
        ("test:\n  checkpoint: 2024-13-45", "line 2"),
        ("", "expected the sections"),
        ("- a list", "expected the sections"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(PuraError, match=f"bad.yaml.*{message}"):
        load_config(tmp_path / "bad.yaml")


def test_every_key_is_in_the_manual():
    documented = set(
        re.findall(r"\w+", " ".join(re.findall("`(.+?)`", (ROOT / "docs" / "configuration.md").read_text())))
    )
    assert {
        key
        for section in config.Section.__subclasses__()
        if section.__module__ == config.__name__
        for key in section.model_fields
    } <= documented
