"""VisEvent (Wang et al., 2023): colour and event images."""

from dataclasses import replace

from pura.datasets.custom import Custom
from pura.datasets.layouts import Labels, has_target
from pura.datasets.public import Public
from pura.datasets.rules import LASOT_RULE, PR, SR
from pura.media.tree import Entry


class VisEvent(Public):
    title = "VisEvent"
    rule = replace(LASOT_RULE, measures=(PR, SR), note="Scored as VisEvent's own toolkit does.")
    toolkit_file = "tracking_results/{tracker}_tracking_result/{sequence}.txt"
    has_training_split = True

    def expected(self) -> str:
        return "vis_imgs/, event_imgs/ and groundtruth.txt"

    def labels(self, folder: Entry) -> Labels:
        """From the first frame that shows the target, as in the toolkit. A later frame without it earns nothing."""
        labels = Custom.labels(self, folder)
        return replace(labels, absent=~has_target(labels.boxes[0]))
