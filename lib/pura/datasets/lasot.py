"""LaSOT (Fan et al., 2019)."""

from dataclasses import replace

from pura.data.layouts import Labels
from pura.data.tree import Entry, children
from pura.datasets.benchmark import SPLIT_LISTS, Split
from pura.datasets.custom import Custom
from pura.datasets.public import Public
from pura.datasets.rules import NPR, PR, SR, Rule
from pura.errors import PuraError

_TEST_SEQUENCES = 280


class Lasot(Public):
    title = "LaSOT"
    rule = Rule(
        (PR, replace(NPR, read_at=None, least_size=1), SR),
        first_row_from_label=True,
        skips_nan_labels=True,
        caveat="LaSOT is scored as the got10k toolkit does: NPR is the area under its curve, and hidden frames count.",
    )
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    has_training_split = True

    def expected(self) -> str:
        return "img/ and groundtruth.txt"

    def find(self, root: Entry, split: Split) -> list[Entry]:
        found = super().find(root, split)
        if len(found) > _TEST_SEQUENCES and not children(root).keys() & SPLIT_LISTS:
            raise PuraError(f"{root}: nothing tells the test sequences; add testing_set.txt from LaSOT's download page")
        return found

    def training_labels(self, folder: Entry) -> Labels:
        return Custom.labels(self, folder)
