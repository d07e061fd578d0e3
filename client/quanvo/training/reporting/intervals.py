"""Scores and paired differences with 95% intervals, over test cases or subjects and over seeds."""

import collections
import math
import statistics
from collections.abc import Hashable, Mapping
from typing import NamedTuple

_Z = statistics.NormalDist().inv_cdf(0.975)


class Outcome(NamedTuple):
    """How a model did on one case: 1 or 0 for a class, and for a target the squared error."""

    value: float
    subject: str | None = None


Outcomes = Mapping[int, Mapping[Hashable, Outcome]]  # by seed, and then by case


class Estimate(NamedTuple):
    """A value with the ends of its 95% interval, which are None where too little is known."""

    value: float
    low: float | None = None
    high: float | None = None


class _Mean(NamedTuple):
    value: float
    margin: float  # half of the interval
    units: int  # the subjects, or without those the cases
    cases: int


def _mean(outcomes: Outcomes) -> _Mean:
    """Average each seed's cases, and then the seeds. The margin clusters by both units and seeds.

    A subject, or else a case, is one unit of evidence however many cases and seeds it appears in.
    """
    from scipy.special import stdtrit  # Student's quantile

    means = [statistics.fmean(one.value for one in cases.values()) for cases in outcomes.values()]
    in_seed: dict[tuple[int, Hashable], float] = collections.defaultdict(float)
    in_all: dict[Hashable, float] = collections.defaultdict(float)
    for mean, (seed, cases) in zip(means, outcomes.items(), strict=True):
        for case, (value, subject) in cases.items():
            unit, residual = case if subject is None else subject, (value - mean) / (len(cases) * len(means))
            in_seed[seed, unit] += residual
            in_all[unit] += residual
    units, distinct = len(in_all), len(set().union(*outcomes.values()))
    if units == 1:
        return _Mean(statistics.fmean(means), math.inf, units, distinct)
    factor = _Z**2 if units == distinct else units / (units - 1) * stdtrit(units - 1, 0.975) ** 2
    squared, of_both = (factor * sum(r * r for r in residuals.values()) for residuals in (in_all, in_seed))
    if len(means) > 1:  # what varies with both unit and seed is in both variances, and counts once
        of_seeds = stdtrit(len(means) - 1, 0.975) ** 2 * statistics.variance(means) / len(means)
        squared += max(0, of_seeds - min(of_both, squared))
    return _Mean(statistics.fmean(means), math.sqrt(squared), units, distinct)


def accuracy(outcomes: Outcomes) -> Estimate:
    """Estimate an accuracy with Wilson's interval, for as many independent cases as the evidence is worth."""
    p, margin, units, cases = _mean(outcomes)
    if p in (0, 1) or units == 1:
        count: float = units
    else:
        count = min(cases, _Z**2 * p * (1 - p) / margin**2) if margin else cases
    pull = _Z**2 / count
    centre, half = p + pull / 2, math.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return Estimate(
        p, min(p, max(0, (centre - half) / (1 + pull))), max(p, min(1, (centre + half) / (1 + pull)))
    )


def rmse(outcomes: Outcomes) -> Estimate:
    """Estimate a root mean squared error. The interval is even on a log scale, so it stays above 0."""
    mse, margin, *_ = _mean(outcomes)
    if not mse or math.isinf(margin):
        return Estimate(math.sqrt(mse))
    factor = math.exp(margin / mse / 2)
    return Estimate(math.sqrt(mse), math.sqrt(mse) / factor, math.sqrt(mse) * factor)


def shared(first: Outcomes, second: Outcomes) -> tuple[Outcomes, Outcomes]:
    """Keep the cases that both have, seed by seed. Runs with no seed in common are matched in order."""
    common = [(seed, seed) for seed in first if seed in second] or zip(first, second, strict=False)
    pairs = [(first[a], second[b]) for a, b in common if not first[a].keys().isdisjoint(second[b])]
    return (
        {n: {case: one for case, one in a.items() if case in b} for n, (a, b) in enumerate(pairs)},
        {n: {case: b[case] for case in a if case in b} for n, (a, b) in enumerate(pairs)},
    )


def difference(first: Outcomes, second: Outcomes, of_rmse: bool) -> Estimate:
    """Estimate the first score less the second, case by case, from outcomes that are `shared`."""
    scale = (rmse(first).value + rmse(second).value or 1) if of_rmse else 1  # a² − b² = (a − b)(a + b)
    value, margin, units, _ = _mean(
        {
            seed: {
                case: Outcome((a.value - second[seed][case].value) / scale, a.subject)
                for case, a in cases.items()
            }
            for seed, cases in first.items()
        }
    )
    if math.isinf(margin):
        return Estimate(value)
    if of_rmse:
        return Estimate(value, value - margin, value + margin)
    # As in Agresti and Min's interval, half a disagreement each way keeps few cases from proving a tie.
    margin = math.hypot(margin, _Z / (units + 2))
    return Estimate(value, max(-1, value - margin), min(1, value + margin))
