"""Draws the model card's table of scores: each tracker's success against its rate."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
SUCCESS, ONNX_RATE, TORCH_RATE = "success, 50 clips", "rate on ONNX Runtime", "rate in torch"


def cells_of(line: str) -> list[str]:
    """The cells in one line of a Markdown table."""
    return [cell.strip(" `") for cell in line.split("|")[1:-1]]


def score_table(page: Path) -> dict[str, dict[str, str]]:
    """The cells of the Markdown table that has the success rates, by column and then by row."""
    blocks = page.read_text("utf-8").split("\n\n")
    table = next(block for block in blocks if f"| {SUCCESS} |" in block)
    header, _rule, *rows = map(cells_of, table.splitlines())
    trackers = enumerate(header[1:], start=1)
    return {name: {row[0]: row[column] for row in rows} for column, name in trackers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "success_against_rate.png")
    arguments = parser.parse_args()
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, cells in score_table(ROOT / "pretrained" / "README.md").items():
        success = float(cells[SUCCESS])
        rates = [float(cells[row].split()[0]) for row in (TORCH_RATE, ONNX_RATE) if cells[row]]
        (line,) = axes.plot(rates, [success] * len(rates), "o-", markerfacecolor="white")
        if cells[ONNX_RATE]:
            axes.plot(rates[-1], success, "o", color=line.get_color())
        axes.annotate(name, (rates[-1], success), (0, -15), textcoords="offset points", ha="center")
    ticks = [0.02, 0.05, 0.1, 0.2, 0.5, 1]
    axes.set(xscale="log", ylabel="success on the 50 clips (%)")
    axes.set_xlabel("rate on one stream, as a multiple of NanoTrack v2's\n(hollow: in torch; filled: exported to ONNX)")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.margins(x=0.12, y=0.15)
    axes.grid(alpha=0.3)
    figure.savefig(arguments.output, dpi=120)


if __name__ == "__main__":
    main()
