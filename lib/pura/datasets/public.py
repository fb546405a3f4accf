"""What the benchmarks that most trackers are judged on share. `custom` finds their streams."""

from pura.datasets.custom import Custom
from pura.datasets.layouts import Labels, Layout
from pura.media.tree import Entry


class Public(Custom):
    """A public benchmark whose label rows are scored as they are written."""

    toolkit_separator = ","
    has_training_split = False
    spare_rows = 1

    def holds_training_frames(self, folder: Entry) -> bool:
        """Without `--dataset_name`, training reads its sequences as `custom` does."""
        return False

    def labels(self, folder: Entry) -> Labels:
        """The labels as they are written, with a row for each frame."""
        return Layout(("", ""), ()).labels_from(self.label_files(folder), folder)
