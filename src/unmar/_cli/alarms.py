"""`--fail-on-events`: which events a scheduled job is to fail on."""

from dataclasses import dataclass
from typing import Any

from unmar._errors import InputError
from unmar._events.faults import KINDS
from unmar._labels import listing
from unmar._read.tables.names import find_columns
from unmar._tables.findings import Findings
from unmar._tables.model import TableModel


@dataclass(frozen=True)
class Alarms:
    kinds: tuple[str, ...]
    """Without any, the events that are marked as alarms count."""
    columns: tuple[str, ...]

    @classmethod
    def from_flags(cls, flags: dict[str, Any], model: TableModel) -> "Alarms | None":
        """Take its own flags out of `flags`. A job that could not see an event is refused."""
        wanted, kinds, columns = (
            flags.pop(x) for x in ("fail_on_events", "alarm_kinds", "alarm_columns")
        )
        if not wanted:
            if kinds or columns:
                raise InputError("--alarm-kinds and --alarm-columns need --fail-on-events.")
            return None
        kinds = tuple(kind.strip() for kind in kinds.split(",")) if kinds else ()
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise InputError(
                f"No event is of the kind {listing(unknown)}: choose from {listing(KINDS, 9)}."
            )
        if model.series is None and model.preparation.period is None:
            raise InputError(
                "The model was fitted to rows in no time order, so it finds no events, and "
                "--fail-on-events could never fail: fit it to a table with timestamps, or with "
                "--ordered."
            )
        return cls(kinds, columns)

    def count(self, found: Findings, names: list[str]) -> int:
        """An event of all columns counts for each of them."""
        events = found.event_places
        chosen = events["kind"].isin(self.kinds) if self.kinds else events["alarm"]
        chosen = chosen & (events["decision"] == "")
        if self.columns:
            places = find_columns(self.columns, names, "alarm_columns")
            chosen = chosen & (events["column"].isin(list(places)) | (events["column"] < 0))
        return int(chosen.sum())
