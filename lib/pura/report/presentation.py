"""What the user has chosen about a report, beside the scores themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pura.report.analysis_tables import benchmarks_table, overall_table
from pura.report.costs import Cost, with_costs
from pura.report.quoted import Quoted, with_quoted
from pura.report.table import Table
from pura.scoring.analysis import Analysis


@dataclass(frozen=True)
class Presentation:
    """How trackers are shown. Each is named as in the tables.

    Attributes:
        order: The trackers in the order of their rows and colours. By default, that of their folders.
        highlighted: The one that plots draw thicker, and above the others.
        speeds: Frames a second, in place of what a tracker's time files say.
        costs: Further columns.
        quoted: Further rows.
    """

    order: Sequence[str] = ()
    highlighted: str | None = None
    speeds: Mapping[str, float] = field(default_factory=dict)
    costs: Mapping[str, Cost] = field(default_factory=dict)
    quoted: Quoted = field(default_factory=dict)

    def overall_table(self, analysis: Analysis) -> Table:
        return with_quoted(with_costs(overall_table(analysis), self.costs), self.quoted, analysis.truth.title)

    def benchmarks_table(self, analyses: list[Analysis]) -> Table:
        return with_quoted(with_costs(benchmarks_table(analyses, self.order), self.costs), self.quoted)
