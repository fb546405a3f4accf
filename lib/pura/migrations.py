"""Turns what earlier releases stored into today's form, as it is read. No other module knows their formats."""

import copy
import hashlib
import json
from pathlib import Path
from typing import Any

from pura.files import bundled
from pura.records import Record

_FIRST_SMALL_WEIGHTS = "pretrained/small.safetensors", "pretrained/v1/small.safetensors"
_FIRST_SMALL_LOOP = {"window": 0.7, "size_rate": 0.4, "min_size": 4, "update_interval": 10, "lost_below": 0.75}
_FIRST_SMALL_ENCODER = "matching"
_CHECKPOINT_SUFFIXES = (".safetensors", ".pth", ".tar", ".pt", ".ckpt", ".bin")
_CODE_KEYS = {
    "tracker_code": "tracker",
    "argument_code": "tracker config",
    "method_code": "method",
    "encoder_code": "encoder",
    "benchmark_code": "benchmark",
}


def experiment(values: dict[str, Any]) -> dict[str, Any]:
    """An experiment file's sections. The weights that the first release's `small.yaml` names are not shipped."""
    values = copy.deepcopy(values)
    test, model = values.get("test"), values.get("model")
    if isinstance(test, dict):
        _drop_first_loop_settings(test)
        is_first_small = isinstance(model, dict) and model.get("encoder") == _FIRST_SMALL_ENCODER
        if is_first_small and test.get("checkpoint") in _FIRST_SMALL_WEIGHTS:
            del test["checkpoint"]
    return values


def overrides_for(trained: dict[str, Any], experiment: Path) -> list[str]:
    """What weights that were `trained` as the first release's `small` change in today's experiment of that name."""
    model = trained.get("model", {})
    if model.get("encoder") != _FIRST_SMALL_ENCODER or experiment != bundled("experiments/pura/small.yaml"):
        return []
    return [f"model={json.dumps(model)}", *(f"test.{key}={value}" for key, value in _FIRST_SMALL_LOOP.items())]


def run_record(stored: dict[str, Any]) -> dict[str, Any]:
    """A result folder's `run.json`. Format 1 kept digests and revisions among its settings."""
    if stored["format"] > 1:
        return stored
    settings = copy.deepcopy(stored.get("settings", {}))
    weights = settings.pop("onnx", {})
    if "checkpoint" in settings:
        weights["checkpoint"] = settings.pop("checkpoint")
    code = {name: settings.pop(key) for key, name in _CODE_KEYS.items() if key in settings}
    revisions = {"cautious loop": settings.pop("cautious_loop", 1)}
    corrected_frames = settings.pop("input_stage", None)
    if settings.get("tta") == "auto" and not corrected_frames:
        settings["tta"] = "early_bn"
    if "class" in settings:
        settings = {"tta": "none", "options": {}} | settings
        if settings.get("module") == "network.box_head":  # what it noted where none was named
            del settings["module"]
    _drop_first_loop_settings(settings.get("test", {}))
    return stored | Record(settings, weights, code=code, revisions=revisions).as_json()


def frames_digests(details: dict[str, Any]) -> tuple[str | None, int | None]:
    """What a sequence's details without a `checksum` hold: a coarse fingerprint, and one CRC of all its files.

    The first release noted neither, and the second only the former.
    """
    coarse, _, crc = details.get("data", "").partition("-")
    return coarse or None, int(crc, 16) if crc else None


def training_progress(stored: dict[str, Any]) -> dict[str, Any]:
    """A `.resume` file.

    Format 1 kept digests among its settings, and the first release none of the data. Up to format 2, a file of
    starting weights was named by its path.
    """
    if stored["format"] > 2:
        return stored
    settings = copy.deepcopy(stored["settings"])
    if (settings["train"].get("init") or "").lower().endswith(_CHECKPOINT_SUFFIXES):
        del settings["train"]["init"]
    if stored["format"] == 2:
        return stored | {"settings": settings}
    data = {key: settings.pop(key) for key in ("items", "fingerprint") if key in settings}
    weights = {"stage 1 checkpoint": settings.pop("stage1_weights")} if "stage1_weights" in settings else {}
    return stored | Record(settings, weights, data=data).as_json()


def adapter_state(stored: dict[str, Any]) -> dict[str, Any]:
    """An adapter's `state_dict`. Format 1 called `early_bn` "Auto", and had adapters for the frame corrections."""
    if stored["format"] > 1:
        return stored
    name, layers = stored["adapter"]
    if name in ("Auto", "Levels"):
        name = "EarlyBN" if layers else "Adapter"
    return stored | {"adapter": [name, layers]}


def onnx_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """An ONNX folder's `tracker.json`. Format 2 added graphs for one stream, and 3 and 4 named the preprocessor.

    Format 5 names the experiment and the training sequences.
    """
    settings: dict[str, Any] = {"streams": [2], "first_search": False, "int8": False, "config": None, "trained_on": {}}
    settings |= copy.deepcopy(stored)
    if stored["format"] < 4:
        stage = settings.pop("input_stage", None)
        settings["preprocessor"] = "auto" if stage == "gentle" else stage
        settings["preprocessor_options"] = {}
        settings["normalizes_contrast"] = stage == "gentle"
        _drop_first_loop_settings(settings.get("test") or {})
    return settings


def review_state(stored: dict[str, Any]) -> dict[str, Any]:
    """The state in a `review.npz`. Format 1 tracked only forward, and its rows stay as they are.

    Before format 3, the cameras' events were those of the tracked frames only, so the footage is watched again.
    """
    if stored["format"] > 2:
        return stored
    stored = stored | {"camera_changes": [], "is_watched": False}
    if stored["format"] == 2:
        return stored
    targets = stored["edits"]["targets"]
    keyframes = [[int(target), int(frame)] for target, edits in targets.items() for frame in edits["boxes"]]
    return stored | {"finished_backward": keyframes, "applied": {}}


def classification_run(path: Path, record: Record) -> Path:
    """The file of a finished classification run. Format 1 had no record, and was named by a digest of its settings."""
    if path.exists():
        return path
    settings = record.settings
    named = [record.data["stream"], settings["tta"], settings["options"]]
    if "source" in record.data:
        named.append(record.data["source"])
    named += record.code.values()
    if "defaults" in settings:
        named.append(settings["defaults"])
    named += [revision for revision in record.revisions.values() if revision > 1]
    digest = hashlib.sha256(json.dumps(named, sort_keys=True).encode()).hexdigest()[:10]
    earlier = path.with_stem(f"{path.stem.rpartition('_')[0]}_{digest}")
    return earlier if earlier.exists() else path


def _drop_first_loop_settings(test: dict[str, Any]) -> None:
    """These steered the first release's cautious loop."""
    test.pop("widen_rate", None)
    test.pop("widen_limit", None)
