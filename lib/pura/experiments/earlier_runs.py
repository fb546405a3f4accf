"""Going on with results that an earlier release began, when a name meant something else."""

from dataclasses import replace
from typing import Any

from pura.experiments.run import Run
from pura.experiments.tracker_specs import ForeignTracker, OwnTracker
from pura.records import first_difference

_CODE = {
    "tracker_code": "the tracker's code",
    "argument_code": "the tracker's config file",
    "method_code": "the method's code",
    "encoder_code": "the encoder's code",
    "benchmark_code": "the benchmark's code",
}


def as_begun(run: Run, earlier: dict[str, Any]) -> Run:
    """`auto` was what is now `early_bn`, and `small` had `test.fast_backbone` on."""
    tracker, was_auto = run.tracker, _renamed(earlier).get("tta") == "early_bn" and run.settings.get("tta") == "auto"
    if isinstance(tracker, OwnTracker):
        params, config = tracker.params, tracker.params.config.model_copy(deep=True)
        config.test.fast_backbone |= earlier.get("test", {}).get("fast_backbone", False)
        if was_auto:
            config.tta.options["early_bn"] = params.tta_options
        tracker = OwnTracker(replace(params, config=config, tta="early_bn" if was_auto else params.tta))
    elif isinstance(tracker, ForeignTracker) and was_auto:
        tracker = tracker.with_method(replace(tracker.method, method="early_bn"))
    begun = replace(run, tracker=tracker)
    return run if tracker == run.tracker or difference_in(earlier, begun.settings) else begun


def difference_in(earlier: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Earlier releases kept no digests of code. Another loop matters only once there is something to add."""
    earlier, now = (_without(settings, ["cautious_loop"]) for settings in (_renamed(earlier), now))
    changed = [_CODE[key] for key in _CODE if key in earlier and earlier[key] != now.get(key)]
    difference = first_difference(_without(earlier, _CODE), _without(now, _CODE))
    return difference or (f"{changed[0]} has changed" if changed else None)


def _renamed(settings: dict[str, Any]) -> dict[str, Any]:
    return (
        settings | {"tta": "early_bn"} if settings.get("tta") == "auto" and "input_stage" not in settings else settings
    )


def _without(settings: dict[str, Any], keys: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}
