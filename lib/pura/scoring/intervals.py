"""A 95% interval for a mean gain over sequences, in a score that runs from 0 to 1."""

import math

import numpy as np

FEWEST_SEQUENCES = 10
_ENOUGH = 40  # sequences. Fewer often hold none of the rare large gains, which the interval must allow for.
_UNSEEN_GAIN = 0.35


def interval_of_mean(gains: np.ndarray) -> tuple[float, float]:
    """Student's, widened on the side of the long tail by Hall's correction (JRSS B, 1992). NaN if there are too few.

    Gains in tracking are skewed: most sequences change little, and a few are saved or lost.
    """
    from scipy.special import stdtrit  # slow to import

    count = len(gains)
    mean = float(np.mean(gains))
    if count < FEWEST_SEQUENCES:
        return math.nan, math.nan
    deviation = float(np.std(gains, ddof=1))
    allowance = _UNSEEN_GAIN * max(1 / count - 1 / _ENOUGH, 0)
    if deviation < 1e-12:
        return mean - allowance, mean + allowance
    quantiles = stdtrit(count - 1, 1 - 0.025 * min(count / _ENOUGH, 1)) * np.array([-1, 1]) / math.sqrt(count)
    skew = float(np.mean(((gains - mean) / deviation) ** 3))
    corrected = quantiles
    if abs(skew) > 1e-6:  # Hall's transformation
        corrected = 3 / skew * (np.cbrt(1 + skew * (quantiles - skew / (6 * count))) - 1)
    ends = mean - deviation * np.concatenate([quantiles, corrected])
    return float(ends.min()) - allowance, float(ends.max()) + allowance
