"""Where a training run keeps its weights."""

from dataclasses import dataclass
from pathlib import Path

from pura.errors import PuraError, some


@dataclass(frozen=True)
class TrainedWeights:
    """The weight files of the experiment `name`, under a `--save_dir`."""

    name: str
    save_dir: Path

    @property
    def folder(self) -> Path:
        return self.save_dir / "checkpoints" / "train" / "pura" / self.name

    @property
    def exist(self) -> bool:
        """Whether training has written any weights here."""
        return any(self.folder.glob("stage*.safetensors"))

    def final(self, stage: int) -> Path:
        """The file that a stage writes when it ends."""
        return self.folder / f"stage{stage}.safetensors"

    def of_epoch(self, stage: int, epoch: int) -> Path:
        """The file that a stage writes after an epoch, counted from 1."""
        return self.folder / f"stage{stage}_ep{epoch:04d}.safetensors"

    def epochs(self, stage: int) -> list[int]:
        """The epochs of a stage whose weights exist, in order."""
        numbers = (path.stem.rpartition("_ep")[2] for path in self.folder.glob(f"stage{stage}_ep*.safetensors"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def find(self, stage: int | None = None, epoch: int | None = None) -> Path:
        """An existing file. By default an epoch is one of stage 1, and final weights are those of the last stage.

        Raises:
            PuraError: If there is no such file.
        """
        if epoch is not None:
            has_only_stage2 = self.epochs(2) and not self.epochs(1)
            default_stage = 2 if has_only_stage2 else 1
            return self._find_epoch(stage or default_stage, epoch)
        for number in [stage] if stage else [2, 1]:
            if self.final(number).is_file():
                return self.final(number)
        fix = "give --epoch, or let the training end" if self.epochs(1) else "train one, or give --checkpoint"
        raise PuraError(f"{self.final(stage or 2)}: no such checkpoint; {fix}")

    def _find_epoch(self, stage: int, epoch: int) -> Path:
        kept = self.epochs(stage)
        if epoch in kept:
            return self.of_epoch(stage, epoch)
        fix = f"choose --epoch from {some(map(str, kept))}" if kept else "check --save_dir and the config's name"
        raise PuraError(f"{self.of_epoch(stage, epoch)}: no such checkpoint; {fix}")
