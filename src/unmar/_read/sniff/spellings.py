"""How times are written: patterns whose named groups are the parts of a date and of a clock."""

import re
from collections.abc import Iterator

_MONTHS = "january february march april may june july august september october november december"
MONTH_WORDS = {
    word: number
    for number, month in enumerate(_MONTHS.split(), 1)
    for word in (month, month[:3], month[:4], f"m{number:02}")
} | {f"q{quarter + 1}": 3 * quarter + 1 for quarter in range(4)}
"""A quarter stands for its first month."""

CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4])(?:(?P<mark>[-:._h ]?)(?P<minute>[0-5]\d|(?<=:)\d)"
    r"(?:(?P=mark)(?P<second>[0-5]\d|(?<=:)\d)(?:[.,:](?P<fraction>\d+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m?\.?)?"
)
_ZONE = r"(?: ?(?-i:[A-Z]{1,5}|z)| ?[-+]\d\d?(?::?\d\d)?| ?[(\[].*[)\]]| \w+/\w+){0,3}"
_UNTIL = r"(?: - |/)\d{2,4}[-/.]\d\d[-/.]\d{2,4}(?!\d).*"
"""The end of a span, which stands for its start."""
_TIME = rf"(?:{_UNTIL}|(?:(?:[T_:, ]+| [-@] | at ){CLOCK}{_ZONE}(?:{_UNTIL})?)?)"
_NAME = "|".join(word for word in MONTH_WORDS if word.isalpha())
_WEEKDAY = r"(?: ?\(?(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,)]*)?"
_YEAR = r"(?P<year>[12]\d{3})"
_ANY_YEAR = r"(?P<year>[12]\d{3}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CUT = r"[-/.,_ ]{1,2}"

# `first` and `next` are a day and a month, in an order that only the whole column can tell.
_DAYS = (
    rf"{_YEAR}(?P<cut>[-/.:_ ]|\. )(?P<month>\d\d?|{_NAME})(?P=cut){_DAY}",
    rf"(?P<first>\d\d?)(?P<cut>[-/.:_ ]|\. )(?P<next>\d\d?)(?P=cut){_YEAR}",
    r"(?P<first>\d\d?)(?P<cut>[-/.])(?P<next>\d\d?)(?P=cut)(?P<year>\d\d)",
    rf"{_DAY}(?:{_CUT})?(?P<month>{_NAME})(?:{_CUT})?{_ANY_YEAR}",
    rf"(?P<month>{_NAME}){_CUT}{_DAY}{_CUT}{_ANY_YEAR}",
    rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)(?=[^\d.])",
    rf"{_YEAR}[\u5e74\ub144] ?(?P<month>\d\d?)[\u6708\uc6d4] ?{_DAY}[\u65e5\uc77c]",
)
_SPELLINGS = (
    *(rf"{day}\.?{_WEEKDAY}{_TIME}" for day in _DAYS),
    *(rf"(?=\d+:){CLOCK}{_ZONE},? {day}" for day in _DAYS[:5]),
    rf"(?P<month>{_NAME}) +{_DAY} {CLOCK}{_ZONE} {_YEAR}",
    rf"{_YEAR}(?:[-/]|[- ]?(?=\D))(?P<month>M?\d\d|Q[1-4]|{_NAME})",
    rf"(?P<month>\d\d(?=/)|Q[1-4]|{_NAME})(?:{_CUT})?{_YEAR}",
    rf"(?P<month>{_NAME})[- ](?P<year>\d\d)",
    rf"{_YEAR}-?W(?P<week>[0-5]\d)",
)
_START = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?!\.?\d)|\d\d?:\d(\d|:\d)"
    rf"|{_WEEKDAY} ?(\d\d?{_CUT})?({_NAME}){_CUT}\d",
    re.IGNORECASE,
)
_FOUR_DIGITS = re.compile(r"[12]\d{3}")


def date_patterns() -> Iterator[re.Pattern[str]]:
    """Compiling all takes as long as reading a small file, so each waits until it is needed."""
    return (re.compile(f"{_WEEKDAY} ?{spelling}$", re.IGNORECASE) for spelling in _SPELLINGS)


def match_date(text: str) -> re.Match[str] | None:
    return next(filter(None, (spelling.match(text) for spelling in date_patterns())), None)


def looks_timed(text: str) -> bool:
    """Whether a text is a date, or begins like a date or a time of day."""
    return bool(_START.match(text) or (_FOUR_DIGITS.search(text) and match_date(text)))
