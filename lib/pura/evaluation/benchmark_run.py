"""One tracker on one benchmark, as `pura test` runs it."""

from dataclasses import dataclass, replace
from pathlib import Path

from pura.datasets.registry import BENCHMARKS
from pura.errors import PuraError
from pura.evaluation.jobs import Execution, run_jobs
from pura.evaluation.run import Run
from pura.evaluation.run_folder import RunFolder
from pura.evaluation.test_sets import (
    DataSelection,
    check_can_go_missing,
    failure_summary,
    open_benchmark,
    warn_if_trained_on,
)
from pura.evaluation.worker import Job
from pura.files import one_writer


@dataclass(frozen=True)
class Destination:
    """Where results go: into `path`, or else into the default folder under `save_dir`."""

    path: Path | None
    save_dir: Path
    variant: str = ""
    runid: int | None = None

    def folder_for(self, run: Run) -> RunFolder:
        if self.path:
            return RunFolder(self.path, run)
        return RunFolder.default(run, self.save_dir, self.variant, self.runid)


def run_benchmark(
    run: Run, data: DataSelection, execution: Execution, destination: Destination, continual: bool
) -> Path:
    """Tracks the sequences, and returns the folder of their results."""
    root = data.root(run.dataset)
    sequences, failed = open_benchmark(root, run.dataset, data.only)
    if run.max_frames:
        sequences = [sequence.shortened(run.max_frames) for sequence in sequences]
    warn_if_trained_on(run.tracker, sequences)
    if run.corruption.missing and sequences:
        check_can_go_missing(run.corruption.missing, sequences, list(BENCHMARKS.named(run.dataset).folders(root)))
    if continual:
        if failed:  # every later sequence would depend on the gap
            raise PuraError(failure_summary(failed))
        run = replace(run, stream=tuple(sequence.name for sequence in sequences))
    folder = destination.folder_for(run)
    with one_writer(folder.path):
        failed += run_jobs([Job(folder, sequence) for sequence in sequences], execution)
    if failed:
        raise PuraError(failure_summary(failed))
    return folder.path
