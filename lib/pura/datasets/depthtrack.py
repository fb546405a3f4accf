"""DepthTrack (Yan et al., 2021): colour and depth, with targets that leave and come back."""

from pura.datasets.public import Public
from pura.datasets.rules import LONG_TERM, Rule


class DepthTrack(Public):
    title = "DepthTrack"
    rule = Rule(
        LONG_TERM,
        skips_first_frame=True,
        note="The VOT toolkit takes its thresholds from the results, and counts pixels, so it differs a little.",
    )
    toolkit_file = "results/{tracker}/rgbd-unsupervised/{sequence}/{sequence}_001.txt"
    toolkit_times = "{sequence}_001_time.value"
    toolkit_is_vot = has_training_split = True

    def expected(self) -> str:
        return "color/, depth/ and groundtruth.txt"
