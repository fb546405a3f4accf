"""LaSOT (Fan et al., 2019)."""

from dataclasses import replace

from pura.datasets.benchmark import SPLIT_LISTS, Split
from pura.datasets.custom import Custom, flagged_absent
from pura.datasets.layouts import Labels
from pura.datasets.public import Public
from pura.datasets.rules import LASOT_RULE
from pura.errors import PuraError
from pura.media.tree import Entry, children

_TEST_SEQUENCES = 280


class Lasot(Public):
    title = "LaSOT"
    rule = replace(LASOT_RULE, note="Scored as LaSOT's own toolkit does.")
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    has_training_split = True

    def expected(self) -> str:
        return "img/ and groundtruth.txt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        found = super().find(root, split)
        if len(found) > _TEST_SEQUENCES and not children(root).keys() & SPLIT_LISTS:
            raise PuraError(f"{root}: nothing tells the test sequences; add testing_set.txt from LaSOT's download page")
        return found

    def labels(self, folder: Entry) -> Labels:
        """Every row as it is written. A frame that is flagged as occluded or out of view earns nothing."""
        labels = super().labels(folder)
        return replace(labels, absent=flagged_absent(folder, len(labels.frames)))

    def training_labels(self, folder: Entry) -> Labels:
        return Custom.labels(self, folder)
