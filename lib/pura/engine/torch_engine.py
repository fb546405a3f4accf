"""A prepared network and its adapter, run by torch."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pura.engine.preparation import Prepared
from pura.engine.requests import DecidedFrame, Estimate, Search, SetOnline, Start, TemplateCrop
from pura.engine.static_batch import SearchBatch, StaticBatch
from pura.tta.adapter import Adapter
from pura.tta.parts.call import Call, detached
from pura.tta.parts.nested import map_tensors
from pura.tta.preprocessing.preprocessor import Preprocessor
from pura.tta.slots import OneState, SlotStates
from pura.tta.tracked_frame import TrackedFrame

_BOTH_TEMPLATES, _ONLINE_TEMPLATE = slice(None), 1


class TorchEngine:
    """Runs a network for up to `slots` targets. With `is_static`, a GPU replays every batch as one CUDA graph."""

    def __init__(self, prepared: Prepared, slots: int = 1, is_static: bool = False) -> None:
        self.step = prepared.step
        self.adapter = prepared.adapter
        self.method = prepared.method
        self.network = self.step.network
        self.device = self.step.hann.device
        self.dtype = prepared.autocast
        self.takes_any_streams = self.network.encoder.takes_any_streams
        self.slots = slots if prepared.takes_slots else 1
        self.static: dict[int, StaticBatch] | None = {} if is_static else None  # by the number of streams
        self._modalities: dict[int, tuple[str, ...]] = {}  # of each slot's streams
        self._forward_pass: tuple[Call, Any] | None = None
        self._has_signals = type(self.adapter).signals is not Adapter.signals
        if self.adapter.traits.watches_frames:
            self.adapter.module.register_forward_hook(self._keep_forward_pass, with_kwargs=True)
        self._allocate_templates()
        has_rows = self.slots > 1 or is_static
        self.states = SlotStates(self.adapter, self.slots + 1) if has_rows else OneState(self.adapter)

    def new_preprocessor(self) -> Preprocessor:
        return self.method.build_preprocessor(normalized_crops=self.network.encoder.normalizes_contrast)

    def updates(self, slot: int) -> int:
        return int(self.states.updates(slot).max())

    @torch.inference_mode()
    def start(self, start: Start) -> None:
        slot = start.slot
        if start.resets:
            self.states.reset(slot)
        self._modalities[slot] = start.modalities
        streams = tuple(range(len(start.modalities)))
        search = Search(slot, start.search, streams, window=0, adapts=True)
        self._store(slot, _BOTH_TEMPLATES, streams, start.template)
        if self.adapter.traits.adapts_backbone:  # it must see a search region before the template is final
            before = self.states.updates(slot).clone()
            self.locate([search])
            self.states.updates(slot).copy_(before)
            self._store(slot, _BOTH_TEMPLATES, streams, start.template)
        if self.adapter.traits.watches_frames:
            (estimate,) = self.locate([search._replace(adapts=False)])
            self.report(DecidedFrame(slot, 0, start.box, 1.0, estimate.forward_pass))

    @torch.inference_mode()
    def set_online(self, update: SetOnline) -> None:
        self._store(update.slot, _ONLINE_TEMPLATE, (update.stream,), update.template)

    @torch.inference_mode()
    def locate(self, searches: Sequence[Search]) -> list[Estimate]:
        self.adapter.modalities = tuple(
            self._modalities[search.slot][stream] for search in searches for stream in search.streams
        )
        if self.static is None:
            rows = self._run(SearchBatch(*(part.to(self.device) for part in SearchBatch.of(searches))))
        else:
            streams = len(searches[0].streams)
            if streams not in self.static:
                self.static[streams] = StaticBatch(self._run, searches[0], self.slots, self.device)
            rows = self.static[streams](searches)
        return [
            Estimate.from_step(row, self.states.signals(search.slot) if self._has_signals else {}, self._forward_pass)
            for search, row in zip(searches, rows.cpu().numpy(), strict=True)
        ]

    def report(self, report: DecidedFrame) -> None:
        call, output = report.forward_pass
        with torch.inference_mode(False), torch.set_grad_enabled(self.adapter.traits.takes_gradients):
            box = torch.tensor(report.box, dtype=torch.float32, device=self.device)
            frame = TrackedFrame(report.number, box, report.confidence, call.detach(), map_tensors(detached, output))
            with self._autocast():
                if report.number == 0:
                    self.adapter.on_first_frame(frame)
                else:
                    self.adapter.on_frame(frame)

    def _keep_forward_pass(self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> None:
        self._forward_pass = Call(args, kwargs), output

    def _run(self, batch: SearchBatch) -> Tensor:
        """The step's output, with a row for each search."""
        chosen = slice(None), batch.slots[:, None], batch.streams
        tokens = self.tokens[chosen].flatten(0, 1)
        sizes = self.sizes[chosen].flatten(0, 1)
        with self.states.using(batch.slots, batch.adapts), self._autocast():
            return self.step(tokens, sizes, batch.pixels, batch.window)

    def _store(self, slot: int, templates: int | slice, streams: tuple[int, ...], template: TemplateCrop) -> None:
        """Embeds a crop, and keeps it as the chosen `templates` of the chosen `streams`."""
        self.adapter.modalities = self._modalities[slot]
        crop = torch.from_numpy(template.pixels)[None].to(self.device)
        size = torch.tensor(template.size, dtype=torch.float32, device=self.device)
        sizes = size.expand(1, crop.shape[3] // 3, 2)
        with self._without_learning(slot):
            tokens = self.step.embed(crop, sizes)
        for stream in streams:
            self.tokens[templates, slot, stream] = tokens[0, stream]
            self.sizes[templates, slot, stream] = size

    @contextlib.contextmanager
    def _without_learning(self, slot: int) -> Iterator[None]:
        slots = torch.tensor([slot], device=self.device)
        adapts = torch.tensor([False], device=self.device)
        with self.states.using(slots, adapts), self._autocast():
            yield

    @torch.no_grad()
    def _allocate_templates(self) -> None:
        """Makes `tokens` and `sizes`, each 2 templates × (slots + a spare one) × 2 streams × ..."""
        model = self.network.config
        self.adapter.modalities = "visible", "thermal"
        sizes = torch.full((1, 2, 2), 0.5, device=self.device)
        with self._autocast():
            tokens = self.step.embed(self._black_crop(model.template_size), sizes)
            if self.adapter.traits.adapts_backbone:  # it learns from a first call which layers are early
                window = torch.tensor([0.5], device=self.device)
                self.step(tokens.repeat(2, 1, 1, 1), sizes.repeat(2, 1, 1), self._black_crop(model.search_size), window)
        self.adapter.reset()
        self.tokens = tokens.repeat(2, self.slots + 1, 1, 1, 1)
        self.sizes = sizes.repeat(2, self.slots + 1, 1, 1)

    def _black_crop(self, side: int) -> Tensor:
        return torch.from_numpy(np.zeros((1, side, side, 6), np.uint8)).to(self.device)

    def _autocast(self) -> torch.autocast:
        # A captured graph must not point into autocast's cache of weights, which is freed on exit.
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32, cache_enabled=False)
