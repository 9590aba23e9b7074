"""The mean course of each series through a day, a week or a year."""

from dataclasses import dataclass

import numpy as np

_MOST_PHASES = 336
"""The half hours of a week. A finer profile is mostly noise."""
_PHASES_IN_SHORTEST = 48


@dataclass(frozen=True)
class Cycle:
    periods: np.ndarray
    """In seconds."""
    profiles: tuple[np.ndarray, ...]
    """For each period, by series and phase. They add up."""

    @classmethod
    def fit(
        cls,
        x: np.ndarray,
        seen: np.ndarray,
        local: np.ndarray | None,
        periods: np.ndarray,
        step: float,
    ) -> "Cycle":
        """Fit each period to what the shorter ones leave of x, which has a row for each series.

        A profile is shrunk by how well the odd and the even periods agree on it (the formula of
        Spearman and Brown), so a series without that cycle gets none.
        """
        cycle = cls(periods[:0], ())
        for period in periods if local is not None else ():
            assert local is not None
            most = min(_PHASES_IN_SHORTEST * period / periods[0], _MOST_PHASES)
            count = round(min(period / step, most))
            turns, phases = np.divmod(np.rint(local / period * count).astype(np.int64), count)
            turns = np.unique(turns, return_inverse=True)[1]
            rest = x - cycle.at(local)
            profile = [
                _profile(*pair, turns, phases, count) for pair in zip(rest, seen, strict=True)
            ]
            cycle = cls(np.append(cycle.periods, period), (*cycle.profiles, np.array(profile)))
        return cycle

    def at(self, local: np.ndarray | None) -> np.ndarray | float:
        """By series and time, interpolated between the phases."""
        total: np.ndarray | float = 0.0
        for period, profile in zip(self.periods, self.profiles, strict=True):
            if local is not None and profile.any():
                count = profile.shape[1]
                place = local / period * count
                before = np.floor(place).astype(np.int64)
                phase = before % count
                course = (np.roll(profile, -1, axis=1) - profile).take(phase, axis=1)
                course *= place - before
                course += profile.take(phase, axis=1)
                total = total + course
        return total


def _profile(
    x: np.ndarray, seen: np.ndarray, turns: np.ndarray, phases: np.ndarray, count: int
) -> np.ndarray:
    """The mean by phase of the departures from each period's own mean."""
    x, turns, phases = x[seen], turns[seen], phases[seen]
    x = x - (np.bincount(turns, x) / np.maximum(np.bincount(turns), 1))[turns]
    halves = phases + count * (turns % 2)
    sums = np.bincount(halves, x, 2 * count).reshape(2, count)
    counts = np.bincount(halves, minlength=2 * count).reshape(2, count)
    even, odd = sums / np.maximum(counts, 1)
    agreement = even @ odd / (np.sqrt((even @ even) * (odd @ odd)) + 1e-300)
    if agreement < 1.5 / np.sqrt(count):  # within chance
        return np.zeros(count)
    reliability = 2 * agreement / (1 + agreement)
    return np.asarray(reliability * sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1))
