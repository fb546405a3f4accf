"""How far the input has shifted, frame by frame."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pura.report.styles import line_style


def shift_plot(courses: Mapping[str, ArrayLike], title: str) -> Figure:
    """Each named series of shift signals against the frame."""
    figure = Figure((10, 3.6), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="frame", ylabel="shift from the training data")
    for index, (label, values) in enumerate(courses.items()):
        axes.plot(values, label=label, **line_style(index))
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize="small")
    return figure
