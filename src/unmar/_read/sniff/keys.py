"""Telling keys from measurements, among columns that all hold numbers.

A key says which row this is, or when or where it was taken. Most rules ask for a telling name and
fitting values together, since either alone also describes real measurements.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unmar._read.sniff import calendar
from unmar._read.sniff.calendar import YEARS, Column, is_whole, usual_step_share
from unmar._read.sniff.cells import plain_name
from unmar._read.sniff.clocks import FEWEST_STEPS, restates

_THING = (
    "site|station|stn|subject|patient|participant|customer|user|account|acct|store|serial|record"
    "|batch|lot|run|scan|replicate|plot|well|county|chr|chrom|chromosome"
)
_NUMBERED = (
    f"{_THING}|state|sample|sensor|device|order|part|item|phone|row|line|case|object|geo|reference"
)
_IDENTIFIER = re.compile(
    r"(.* )?(ids?|code( \d)?|identifier|key|uid|uuid|barcode|sku|ean|isbn|entrez\w*)"
    r"|(.* )?(zip|zipcode|postcode|postal|plz|postleitzahl|fips)"
    rf"|id \D.*|{_THING}|(.* )?({_NUMBERED}) ?(id|no|nr|num|number)"
)
_QUALITY = re.compile(
    r"(.* )?(flags?|qc|qa|status|qualifiers?|qf|qflag)|.+ (cd|type|source)|(qn|qc|qf|flag) \w+"
)
_ORDERING = re.compile(
    r"(.* )?(id|index|idx|year|month|day|hour|date|time|timestamp|datetime|epoch|row)|id .*"
    r"|no|nr|sample|unnamed \d+|(elapsed|time) \w+|elapsed|"
)
_ELAPSED = re.compile(r"t|(milli|micro)?(s|secs?|seconds)|ms|minutes|hours|uptime( \w+)?|[bhm]?jd")
_AXIS = re.compile(
    r"depth( \w+)?|"
    r"(.* )?(wave ?(length|number)?s?|lambda|nm|raman shift|m z|freq(uency)?|theta|pixel)( .*)?"
)
_PLACE = r"(.* )?(latitude?|longitude?|latitudine|longitudine|easting|northing)( \w+)?"
_LAT, _LON = (rf"(.* )?({name})( (dd|deg|va))?" for name in ("lat", "lon|long|lng"))
_MASS, _RETENTION = (rf"(row |average )?({name})( ?med)?" for name in ("m ?z", "rt|retention time"))
_SPAN = r"((gene|chrom|tx) )?(start|end|stop|length|width|pos|position)"
_HEIGHT = re.compile(r"(.* )?(elev|elevation|alt|altitude)( \w+)?")
_FEW_CODES = 12
"""A quality flag takes a handful of values. Cadmium (Cd) and candelas (cd) take many."""


class _Rule(NamedTuple):
    """A key's name, the test of its values, and the names that other columns must have."""

    name: str
    fits: Callable[[np.ndarray], bool] = lambda _: True
    beside: tuple[str, ...] = ()


def _are_codes(values: np.ndarray) -> bool:
    return is_whole(values) and len(np.unique(values)) <= _FEW_CODES


def _are_degrees(values: np.ndarray) -> bool:
    return not (np.abs(values) > 360).any()


_RULES = (
    _Rule(_IDENTIFIER.pattern, is_whole),
    _Rule(_QUALITY.pattern, _are_codes),
    _Rule(r"(year|month|day|hour|date|timestamp|weekday|week|quarter|doy)( nu| no)?", is_whole),
    _Rule(
        r"(.* )?(year|yr|yyyy|jahr|season|vintage)( .*)?|time( period)?",
        lambda values: is_whole(values, *YEARS),
    ),
    _Rule(_PLACE),
    _Rule(f"{_LAT}|{_LON}", _are_degrees, (_LAT, _LON)),  # alone, lat is also a latency
    _Rule(f"{_MASS}|{_RETENTION}", beside=(_MASS, _RETENTION)),
    _Rule(_SPAN, is_whole, ("(.* )?start", "(.* )?(end|stop)")),
    _Rule(_SPAN, is_whole, (r"(.* )?(chr|chrom|chromosome)|(\w+ )?gene ?(id)?",)),
)


@dataclass
class Keys:
    places: set[int] = field(default_factory=set)
    times: set[int] = field(default_factory=set)
    """Those that hold whole timestamps."""
    parts: dict[str, int] = field(default_factory=dict)
    """The places of a split date's year, month and so on."""


def names_codes(name: str) -> bool:
    """Whether a name says that the column holds identifiers or flags."""
    return bool(_IDENTIFIER.fullmatch(_plain(name)) or _QUALITY.fullmatch(_plain(name)))


def _plain(name: str) -> str:
    """In lower case, cadmium would be the "cd" of a code."""
    return plain_name(name.replace("Cd", "Cadmium"))


def find_keys(
    names: list[str] | None,
    places: list[int],
    column: Column,
    dated: list[int],
    coded: set[int],
    large: set[int],
) -> Keys:
    """The keys among the numeric columns at `places`, whose values `column` gives.

    `dated` are the columns of dates in text, `coded` those with leading zeros or very many digits,
    and `large` those whose first values are large enough to be times.
    """
    titles = dict(enumerate(names or []))
    plain = {place: _plain(name) for place, name in titles.items()}
    keys = Keys()
    for place in sorted(large):
        first = place == places[0] and not dated
        if calendar.as_times(titles.get(place, ""), column(place), first) is not None:
            keys.times.add(place)
    stamps = sorted({*dated, *keys.times})
    numeric = {place: titles[place] for place in places if names and len(titles[place]) < 20}
    keys.parts = calendar.find_parts(numeric, column, None)
    # A header that is a comment may name no column.
    if not (stamps or keys.parts) and titles.get(0, "") in ("#", ""):
        keys.parts = calendar.unnamed_parts(places, column)
        keys.places |= set(range(keys.parts.get("year", 0), max(keys.parts.values(), default=0)))
    if stamps and names:
        keys.places |= set(keys.parts.values())
        keys.parts = calendar.find_parts(numeric, column, stamps[0])
    if names:
        keys.places |= _by_name(plain, places, column) | _of_others(plain, places, column)
    # A time of day may follow a date in numbers under a short name, such as a zone's, or none.
    date = keys.parts or ({"date": min(keys.times)} if keys.times else {})
    if date and set(date.values()) <= set(places):
        after = max(date.values()) + 1
        name = titles.get(after, "")
        short = [after] if after in places and len(name) <= 4 and not names_codes(name) else []
        if len(timed := calendar.carried_on(date, short, column, sure=False)) > len(date):
            keys.parts = timed
    keys.places |= keys.times | (set(keys.parts.values()) & set(places))
    # Where most columns have leading zeros, the instrument pads all its numbers.
    coded = coded - keys.places
    if len(coded) < max(3, 0.5 * (len(places) - len(keys.places))):
        keys.places |= coded

    clock = min([*stamps, *keys.parts.values()], default=None)
    for place in (place for place in places if place not in keys.places):
        values = column(place)
        if clock is not None and place < clock < places[-1] and _in_runs(values):
            keys.places.add(place)  # which station, before when
        elif _orders_rows(plain.get(place), values, timed=clock is not None):
            keys.places.add(place)
        else:
            break
    return keys


def _by_name(names: dict[int, str], places: list[int], column: Column) -> set[int]:
    found = set()
    for rule in _RULES:
        matches = re.compile(rule.name).fullmatch
        named = [place for place in places if matches(names[place])]
        if named and all(any(re.fullmatch(x, y) for y in names.values()) for x in rule.beside):
            found |= {place for place in named if rule.fits(column(place))}
    return found


def _of_others(names: dict[int, str], places: list[int], column: Column) -> set[int]:
    """The quality code Q_X of a column X, an axis that comes again, and the height of each site."""
    known = set(names.values())
    coded = (x for x in places if re.match(r"q ?[^\W\d]", names[x]))
    found = {x for x in coded if names[x][1:].strip() in known and _are_codes(column(x))}
    if _AXIS.fullmatch(names[places[0]]):
        axes = (place for place in places[1:] if _AXIS.fullmatch(names[place]))
        found |= {place for place in axes if restates(column(place), column(places[0]))}
    for place in (place for place in places if _HEIGHT.fullmatch(names[place])):
        where = [column(x) for x in places if re.fullmatch(f"{_PLACE}|{_LAT}|{_LON}", names[x])]
        sites = len(np.unique(np.nan_to_num(where).T, axis=0)) if where else 0
        if len(np.unique(column(place))) <= sites <= len(column(place)) / 2:
            found.add(place)
    return found


def _in_runs(values: np.ndarray) -> bool:
    """Whether whole numbers come in long runs, one for each."""
    seen = values[~np.isnan(values)]
    runs = np.count_nonzero(np.diff(seen)) + 1
    return is_whole(seen) and runs == len(np.unique(seen)) <= len(seen) / FEWEST_STEPS


def _counts(values: np.ndarray) -> bool:
    return is_whole(values) and np.median(np.diff(values)) == 1


def _orders_rows(name: str | None, values: np.ndarray, timed: bool) -> bool:
    """Whether a column before the first measurement counts the rows, or is their axis."""
    seen = values[np.isfinite(values)]
    if len(seen) < 0.5 * len(values):
        return False
    steps = np.diff(seen)
    one_way = bool((steps > 0).all() or (steps < 0).all())
    if name is not None and _ORDERING.fullmatch(name):
        distinct = is_whole(seen) and len(np.unique(seen)) == len(seen)
        # Polled devices take turns: 0, 1, 2, 0, 1, 2.
        turns = is_whole(seen, 0) and (seen == np.arange(len(seen)) % (seen.max() + 1)).all()
        if (steps >= 0).all() or distinct or turns:
            return True
    if len(seen) < FEWEST_STEPS:
        return False
    if (
        name is not None
        and one_way
        and (_ELAPSED.fullmatch(name) or (_AXIS.fullmatch(name) and not timed))
    ):
        return True
    # A counter may skip or start again. So may a meter, but seldom by one and the same step.
    share = usual_step_share(values)
    if share == 1 or (share >= 0.9 and ((one_way and not timed) or _counts(seen))):
        return True
    # A calibrated axis is smooth: each step is like the last, but for rounding. A running total
    # is not, and it would have a time beside it.
    smooth = np.abs(np.diff(steps)) <= 0.1 * np.abs(steps[1:])
    return one_way and not timed and len(seen) >= 3 * FEWEST_STEPS and bool(smooth.all())
