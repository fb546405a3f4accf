"""VisEvent (Wang et al., 2023): colour and event images."""

from pura.data.layouts import Labels
from pura.data.tree import Entry
from pura.datasets.custom import Custom
from pura.datasets.public import Public
from pura.datasets.rules import PR, SR, Rule


class VisEvent(Public):
    title = "VisEvent"
    rule = Rule(
        (PR, SR),
        first_row_from_label=True,
        skips_absent_frames=True,
        caveat="Frames without the target are left out. This has not been checked against VisEvent's toolkit.",
    )
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    has_training_split = True

    def expected(self) -> str:
        return "vis_imgs/, event_imgs/ and groundtruth.txt"

    def labels(self, folder: Entry) -> Labels:
        """From the first frame that shows the target, as in ViPT."""
        return Custom.labels(self, folder)
