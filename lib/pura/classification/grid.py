"""One table's work: every method on every stream."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import nn

from pura.classification.images import Images
from pura.classification.report import StreamReport
from pura.classification.runner import Experiment
from pura.classification.source import SourceImages, needs_of
from pura.classification.streams import Stream
from pura.classification.summary import StreamSetting, Summary
from pura.errors import PuraError
from pura.files import one_writer, write_json
from pura.report.table import Table
from pura.tta.spec import MethodSpec

log = logging.getLogger(__name__)


class _Data(NamedTuple):
    """One seed's images for the stream and for source statistics, and what a reader should know of them."""

    images: Images
    clean: Images | None
    notes: list[str]


@dataclass(frozen=True)
class Grid:
    """Every method to run on every stream setting, with one classifier."""

    model: str
    network: nn.Module
    open_images: Callable[[int], Images]  # from the seed
    clean: Images | None
    methods: list[MethodSpec]
    settings: Sequence[StreamSetting]
    batch_size: int
    capped: bool = False

    def run(self, folder: Path, json_file: Path | None) -> str:
        """Returns the tables as text. One stream's report goes into `folder` itself, and several into folders in it."""
        prepared = {seed: self._images(seed) for seed in {setting.seed for setting in self.settings}}
        streams = {setting: self._stream(prepared[setting.seed].images, setting) for setting in self.settings}
        is_single = len(streams) == 1
        summary = Summary(self.model, prepared[self.settings[0].seed].notes)
        with one_writer(folder):
            for setting, stream in streams.items():
                protocol, imbalance, seed = setting
                images, clean, notes = prepared[setting.seed]
                title = f"{self.model} on GLI-TTA-{protocol}, imbalance {imbalance:g}, seed {seed}"
                log.info("%s", title)
                report = StreamReport(title, notes, list(images.domains), stream, {})
                source = SourceImages(self.network, clean, self.batch_size, folder / "source") if clean else None
                experiment = Experiment(self.network, images, stream, seed, source)
                for label, outcome in experiment.run_all(self.methods, folder):
                    report.outcomes[label] = outcome
                    summary.entries[setting] = report.as_json()
                    if json_file:
                        write_json(json_file, summary.entries[setting] if is_single else summary.as_json())
                if not is_single:
                    report.write(folder / setting.folder, {})
            sweep = summary.sweep(self.methods)
            tables = [report.table()] if is_single else list(summary.by_imbalance().values())
            tables += [part for part in sweep.values() if isinstance(part, Table)]
            page = report.write(folder, sweep) if is_single else summary.write(folder, streams, sweep)
        return "\n\n".join(table.text() for table in tables) + f"\nreport in {page}"

    def _images(self, seed: int) -> _Data:
        images = self.open_images(seed)
        needy = [spec.method for spec in self.methods if needs_of(spec)]
        if self.clean or not needy:
            return _Data(images, self.clean, [images.note])
        if images.clean is None:
            raise PuraError(f"{needy[0]} needs uncorrupted images, and this data has none; give some with --clean_data")
        streamed, source = images.split()
        aside = f"{len(source.labels)} of the {len(images.labels)} images serve as source data, and are in no stream."
        return _Data(streamed, source, [images.note, aside])

    def _stream(self, images: Images, setting: StreamSetting) -> Stream:
        varying = setting.protocol == "V"
        domains = len(images.domains)
        return Stream(
            images.labels, domains, setting.imbalance, varying, self.batch_size, setting.seed, capped=self.capped
        )
