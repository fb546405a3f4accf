"""A sheet of training samples, on which to check labels and augmentation before a long run."""

import logging
from pathlib import Path

from torch.utils.data import default_collate

from pura.config import Config
from pura.errors import PuraError
from pura.media.images import write_image
from pura.media.tree import IMAGE_SUFFIXES, Entry
from pura_train.board import sample_sheet
from pura_train.data.sampler import Sampler
from pura_train.data.sources import gather

log = logging.getLogger(__name__)
_SAMPLES, _COLUMNS = 36, 6


def write_preview(path: Path, config: Config, data: Entry, dataset: str | None) -> None:
    """The first samples of stage 1."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise PuraError(f"{path}: the preview is an image; end its name in .jpg or .png")
    sampler = Sampler(
        gather(data, config.data, dataset)[0], config, config.train.stage1.absent, (config.train.seed, 1, 0)
    )
    batch = default_collate([sampler[index] for index in range(_SAMPLES)])
    write_image(path, sample_sheet(batch, batch.box, _COLUMNS).permute(1, 2, 0).numpy())
    log.info("wrote %s: two templates and the search crop, with its label in green, or grey if it is hidden", path)
