"""A prepared network and its adapter, run by torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pura.config import Precision
from pura.tracker.engine import Estimate, Search, TemplateCrop
from pura.tracker.preparation import Prepared
from pura.tracker.static_batch import Batch, StaticBatch
from pura.tta.slots import OneState, SlotStates


class TorchEngine:
    def __init__(self, prepared: Prepared, precision: Precision, slots: int = 1, is_static: bool = False) -> None:
        """With `is_static`, every batch has `slots` rows, and a GPU replays it as a graph."""
        self.step, self.adapter, takes_slots = prepared
        self.network, self.device, self.precision = self.step.network, self.step.hann.device, precision
        self.takes_any_streams, self.input_stage = self.network.encoder.takes_any_streams, self.adapter.input_stage
        if self.input_stage == "auto" and self.network.encoder.normalizes_contrast:
            self.input_stage = "gentle"
        self.slots = slots if takes_slots else 1
        self.static: dict[int, StaticBatch] | None = {} if is_static else None  # by the number of streams
        self._make_room()
        has_rows = self.slots > 1 or is_static
        self.states = SlotStates(self.adapter, self.slots + 1) if has_rows else OneState(self.adapter)

    def updates(self, slot: int) -> int:
        return int(self.states.updates(slot).max())

    @torch.inference_mode()
    def start(self, slot: int, template: TemplateCrop, search: np.ndarray, resets: bool) -> None:
        if resets:
            self.states.reset(slot)
        streams = tuple(range(search.shape[2] // 3))
        self._store(slot, slice(None), streams, template)
        if self.adapter.needs_first_search:
            before = self.states.updates(slot).clone()
            self.locate([Search(slot, search, streams, 0, True)])
            self.states.updates(slot).copy_(before)
            self._store(slot, slice(None), streams, template)

    @torch.inference_mode()
    def set_online(self, slot: int, stream: int, template: TemplateCrop) -> None:
        self._store(slot, 1, (stream,), template)

    @torch.inference_mode()
    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        streams = len(searches[0].streams)
        if self.static is None:
            rows = self._run(Batch(*(part.to(self.device) for part in Batch.of(searches))))
        else:
            if streams not in self.static:
                self.static[streams] = StaticBatch(self._run, searches[0], self.slots, self.device)
            rows = self.static[streams](searches)
        names = self.adapter.signal_names
        own = self.adapter.signals() if not self.adapter.takes_slots else {}
        return [
            Estimate.from_step(row[: 5 + streams], own | dict(zip(names, row[5 + streams :].tolist(), strict=True)))
            for row in rows.cpu().numpy()
        ]

    def _run(self, batch: Batch) -> Tensor:
        """A row a search: the step's output, and then the signals, so that one copy takes all to the host."""
        chosen = slice(None), batch.slots[:, None], batch.streams
        tokens, sizes = self.tokens[chosen].flatten(0, 1), self.sizes[chosen].flatten(0, 1)
        with self.states.using(batch.slots, batch.adapts), self._autocast():
            output = self.step(tokens, sizes, batch.pixels, batch.window)
            signals = [self.adapter.state[name].view(-1, 1) for name in self.adapter.signal_names]
            return torch.cat([output, *signals], 1)

    def _store(self, slot: int, which: int | slice, streams: tuple[int, ...], template: TemplateCrop) -> None:
        """As the first template (0), the online one (1) or both."""
        crop = torch.from_numpy(template.pixels)[None].to(self.device)
        sizes = torch.tensor(template.size, dtype=torch.float32, device=self.device).expand(1, crop.shape[3] // 3, 2)
        slots, adapts = torch.tensor([slot], device=self.device), torch.tensor([False], device=self.device)
        with self.states.using(slots, adapts), self._autocast():
            tokens = self.step.embed(crop, sizes)
        for stream in streams:
            self.tokens[which, slot, stream], self.sizes[which, slot, stream] = tokens[0, stream], sizes[0, stream]

    @torch.no_grad()
    def _make_room(self) -> None:
        """For each slot and a spare one. A method may also learn from its first calls which state it needs."""
        model = self.network.config
        crop, search = (
            torch.zeros(1, side, side, 6, dtype=torch.uint8, device=self.device)
            for side in (model.template_size, model.search_size)
        )
        sizes = torch.full((1, 2, 2), 0.5, device=self.device)
        with self._autocast():
            tokens = self.step.embed(crop, sizes)
            if self.adapter.needs_first_search:
                self.step(tokens.repeat(2, 1, 1, 1), sizes.repeat(2, 1, 1), search, sizes[0, 0, :1])
        self.adapter.reset()
        self.tokens, self.sizes = (part.repeat(2, self.slots + 1, *[1] * (part.ndim - 1)) for part in (tokens, sizes))

    def _autocast(self) -> torch.autocast:
        name = self.precision
        # A captured graph must not point into autocast's cache of weights, which is freed on exit.
        return torch.autocast(self.device.type, getattr(torch, name), enabled=name != "float32", cache_enabled=False)
