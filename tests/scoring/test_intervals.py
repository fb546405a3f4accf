import numpy as np
import pytest
from helpers import close
from scipy import stats

from pura.report.table import Number
from pura.scoring.analysis import Difference
from pura.scoring.intervals import interval_of_mean

GAINS = {
    # Most sequences change little, and a few are saved or lost.
    "equal trackers": (lambda rng, n: rng.normal(0, 1.5, n) + (rng.random(n) < 0.2) * rng.normal(0, 30, n), 0),
    "some are saved": (lambda rng, n: rng.normal(0, 2, n) + (rng.random(n) < 0.25) * rng.exponential(15, n), 3.75),
    "skewed": (lambda rng, n: rng.exponential(4, n), 4),
}


@pytest.mark.parametrize("count", [3, 10, 15, 25, 50, 234])
@pytest.mark.parametrize("kind", GAINS)
def test_an_interval_errs_about_one_time_in_twenty_or_is_not_given(kind, count):
    (draw, mean), rng = GAINS[kind], np.random.default_rng(0)
    low, high = 100 * np.array([interval_of_mean(draw(rng, count) / 100) for _ in range(1500)]).T
    assert np.isnan(low).all() == (count == 3)
    assert np.mean((low > mean) | (high < mean)) < 0.065


def test_on_many_symmetric_gains_it_is_students():
    gains = np.r_[(half := np.random.default_rng(0).normal(size=30)), -half] + 2
    close(interval_of_mean(gains), stats.ttest_1samp(gains, 0).confidence_interval(), 1e-6)


def test_too_few_sequences_give_no_verdict_and_no_zero_has_a_sign():
    few = Difference(-1.2, *interval_of_mean(np.array([-1.2])), 0, 1)
    assert few.verdict == "too few sequences"
    assert few.as_json()["low"] is None
    assert [str(Number(-0.01, style)) for style in (".1f", "+.1f")] == ["0.0", "0.0"]
