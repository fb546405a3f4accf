import re

import pytest
from helpers import ROOT

from pura import PuraError, config
from pura.config import load_config
from pura.models.network import Network
from pura.parameter.sweep import variants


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


def test_a_config_extends_another_key_by_key(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "w.safetensors").touch()
    (tmp_path / "base" / "one.yaml").write_text("extends: vitt\ntest: {checkpoint: w.safetensors, window: 0.5}")
    (tmp_path / "two.yaml").write_text("extends: base/one.yaml\ntrain: {stage1: {lr: 0.5}}")
    config = load_config("two.yaml")
    assert (config.model.width, config.test.window, config.test.size_rate) == (192, 0.5, 0.6)
    assert (config.train.stage1.lr, config.train.stage1.epochs) == (0.5, 10)
    assert config.test.checkpoint == str(tmp_path / "base" / "w.safetensors")
    assert config.finetune["train.stage1"]["lr"] == 0.5


@pytest.mark.parametrize(("parent", "message"), [("mine.yaml", "extends itself"), ("vit", "did you mean 'vitt'")])
def test_a_wrong_parent_is_named(tmp_path, parent, message):
    (tmp_path / "mine.yaml").write_text(f"extends: {parent}")
    with pytest.raises(PuraError, match=message):
        load_config("mine.yaml")


@pytest.mark.parametrize(
    ("override", "message"),
    [("prompt_widht=4", "did you mean 'prompt_width'"), ("prompt_width=0", "prompt_width: Input should be greater")],
)
def test_an_encoders_options_are_checked(override, message):
    with pytest.raises(PuraError, match=message):
        Network(load_config("vipt", [f"model.options.{override}"]).model)


def test_only_a_list_for_a_single_value_is_a_sweep():
    overrides = ["model.head_widths=[8,4]", "model.options.eliminate_at=[1,2]", "model.options.keep_ratio=[0.5,1]"]
    found = variants("vipt", [*overrides, "test.window=[0,1]"])
    assert [variant.name for variant in found[:2]] == ["vipt_keep_ratio=0.5_window=0", "vipt_keep_ratio=0.5_window=1"]
    assert [variant.trained_name for variant in found] == ["vipt_keep_ratio=0.5"] * 2 + ["vipt_keep_ratio=1"] * 2
