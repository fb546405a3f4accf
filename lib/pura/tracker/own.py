"""Our trackers, run by torch. This module imports torch only when one is built or recorded."""

import functools
import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pura.config import Test
from pura.parameter.pura import TrackerParams
from pura.plugins import users_code
from pura.records import Record, file_digest
from pura.tracker.spec import TrackerSpec
from pura.tracker.targets import OwnTargets
from pura.tta.spec import MethodSpec

if TYPE_CHECKING:
    from pura.engine.torch_engine import TorchEngine

log = logging.getLogger(__name__)
_CAUTIOUS_LOOP_REVISION = 4


@dataclass(frozen=True)
class OwnTracker(TrackerSpec):
    """An experiment with its weights and its method."""

    params: TrackerParams

    @property
    def name(self) -> str:
        return self.params.name

    @property
    def label(self) -> str:
        return f"pura/{self.params.name}_{self.params.method.method}"

    @property
    def can_batch(self) -> bool:
        from pura.engine.preparation import can_batch

        return can_batch(self.params.method)

    def trained_on(self) -> dict[str, str]:
        from pura.models.checkpoint import read_record_of

        return read_record_of(self.params.checkpoint).get("trained_on", {})

    @property
    def image_loader(self) -> str:
        return self.params.config.data.image_loader

    @property
    def starts_from_init_file(self) -> bool:
        return self.params.config.test.first_box == "init"

    def with_method(self, method: MethodSpec) -> "OwnTracker":
        return replace(self, params=self.params.with_method(method))

    def precision(self, device: str) -> str:
        import torch

        from pura.engine.preparation import has_narrow_blocks, uses_bfloat16_backbone

        test = self.params.config.test
        if has_narrow_blocks(self.params.config.model, test, torch.device(device)):
            return f"float32, the ViT's linear layers in {test.precision}"
        return "float32, backbone in bfloat16" if uses_bfloat16_backbone(test, torch.device(device)) else test.precision

    def record(self) -> Record:
        from pura.models.encoders.registry import ENCODERS

        config = self.params.config
        encoder = ENCODERS.named(config.model.encoder)
        record = Record(
            settings={
                "model": config.model.model_dump(exclude_defaults=True, exclude={"backbone"}),
                "test": config.test.model_dump(exclude_defaults=True, exclude={"checkpoint"}),
            },
            weights={"checkpoint": file_digest(self.params.checkpoint)},
            backbone=encoder.outside_weights(config.model),
            code=users_code(encoder=encoder),
            revisions=loop_revisions(config.test),
        )
        return record | self.params.method.record()

    def build(self, device: str | None, seed: int, batch: int = 1) -> OwnTargets:
        build_engine = functools.partial(self.build_engine, device, seed, batch)
        return OwnTargets(build_engine, self.params.config.model, self.params.config.test)

    def build_engine(self, device: str | None = None, seed: int = 0, slots: int = 1) -> "TorchEngine":
        """Loads the network, and attaches the method."""
        import torch

        from pura.devices import choose_device
        from pura.engine.preparation import prepare
        from pura.engine.torch_engine import TorchEngine
        from pura.models.checkpoint import load_weights
        from pura.models.network import Network

        config = self.params.config
        chosen_device = choose_device(device)
        # Building draws random weights, which must not disturb the caller's own random numbers.
        with torch.random.fork_rng(devices=[]):
            network = Network(config.model)
        load_weights(network, self.params.checkpoint)
        log.info("weights: %s", self.params.checkpoint)
        prepared = prepare(network, config.test, self.params.method, chosen_device, seed)
        return TorchEngine(prepared, slots, config.test.cuda_graph)


def loop_revisions(test: Test) -> dict[str, int]:
    """The revision of the tracking loop that these settings choose. The paper's loop has never changed."""
    return {"cautious loop": _CAUTIOUS_LOOP_REVISION} if test.cautious else {}
