"""GOT-10k (Huang, Zhao and Huang, 2021). Its server scores the test set, whose sequences have one label each."""

import re
from dataclasses import replace

from pura.datasets.benchmark import Split
from pura.datasets.layouts import Labels
from pura.datasets.public import Public
from pura.datasets.rules import AO, Measure, Rule
from pura.errors import PuraError
from pura.files import read_text
from pura.media.images import image_size
from pura.media.tables import MAX_TABLE_BYTES, read_numbers
from pura.media.tree import Entry, children, image_names


class Got10k(Public):
    """The validation set, or else the test set."""

    title = "GOT10k"
    rule = Rule(
        (
            Measure("success_50", "SR0.5", 1, 100, read_at=0.5, strict=True),
            Measure("success_75", "SR0.75", 1, 100, read_at=0.75, strict=True),
            AO,
        ),
        pools_frames=True,
        skips_absent_frames=True,
        skips_first_frame=True,
    )
    toolkit_file = "{tracker}/{sequence}/{sequence}_001.txt"
    toolkit_times = "{sequence}_time.txt"
    submits_zip = has_training_split = True
    parts: tuple[str, ...] = ("val", "test")

    def expected(self) -> str:
        return "images and groundtruth.txt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        entries = children(root)
        parts = [entries[name] for name in self.parts if name in entries]
        chosen = parts[0] if parts and split == "test" else root
        return super().find(chosen, split)

    def labels(self, folder: Entry) -> Labels:
        """The labels, without the frames in which nothing of the target shows."""
        labels = super().labels(folder)
        entries = children(folder)
        flags = entries.get("cover.label") or entries.get("absence.label")
        if flags and len(labels.frames) > 1:
            values = read_numbers(flags)
            if len(values) != len(labels.frames):
                raise PuraError(f"{flags}: {len(values)} flags for {len(labels.frames)} label rows; copy it again")
            is_hidden = values == 0 if "cover.label" in entries else values != 0
            is_hidden[0] = False  # the tracker starts there
            labels.boxes[:, is_hidden] = 0
        text = read_text(entries["meta_info.ini"], MAX_TABLE_BYTES) if "meta_info.ini" in entries else ""
        if stated := re.search(r"resolution\D+(\d+)\D+(\d+)", text):
            return replace(labels, bounds=(int(stated[1]), int(stated[2])))
        return replace(labels, bounds=next((image_size(folder / name) for name in image_names(folder)[:1]), None))


class Got10kTest(Got10k):
    title = "GOT10k_test"
    parts = ("test",)
