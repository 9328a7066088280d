"""Converts times as people write them to seconds: dates, times of day, and finer epoch units."""

import calendar
import datetime
import email.utils
import re
import time
from typing import Match, Optional, Sequence, Set, Tuple

import numpy as np

MAX_TIME_S = 1e11
EPOCH_S = (9e8, 4.2e9)  # 1998 to 2103
_SPREADSHEET_DAYS = (36526, 73050)  # 2000 to 2100
# The groups a, b and c are the year, month and day, in an order that is settled later.
_TIME = re.compile(
    r"(?:(?P<a>\d{1,4})(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{1,4})(?:,? +|[T_]))?"
    r"(?P<hour>\d\d?)[:-](?P<minute>\d\d)(?:[:-](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_h>\d\d):?(?P<zone_m>\d\d)?)?",
    re.IGNORECASE,
)
_RECORDED_RUN = re.compile(r"(\d{8}T\d{6})Z-[0-9a-f]{8}$")
_ROUNDED = re.compile(r"\d([.,]\d{0,8})?E\+\d+", re.IGNORECASE)


def is_date(cell: str) -> bool:
    """Whether the cell looks like a date or a time of day, rather than a number."""
    return bool(re.search(r"\d[-/:]\d", cell))


def epoch_seconds(values: np.ndarray) -> np.ndarray:
    """Epoch milli-, micro- and nanoseconds lie far apart, so a value's size gives its unit."""
    if not (values >= MAX_TIME_S).any():
        return values
    for per_s in 1e3, 1e6, 1e9:
        finer = (EPOCH_S[0] * per_s < values) & (values < EPOCH_S[1] * per_s)
        values = np.where(finer, values / per_s, values)
    return values


def run_start_s(run: str) -> Optional[float]:
    """The epoch time in a run's name, if `LogWriter` named it on a device that knew the date."""
    match = _RECORDED_RUN.search(run)
    try:
        start_s = calendar.timegm(time.strptime(match[1], "%Y%m%dT%H%M%S")) if match else 0
    except ValueError:
        return None
    return float(start_s) if EPOCH_S[0] < start_s < EPOCH_S[1] else None


def spreadsheet_damage(cell: str, times_s: np.ndarray, may_be_days: bool) -> str:
    """Says how a spreadsheet damaged these times, or returns "". `cell` is the first of them."""
    if _ROUNDED.fullmatch(cell.strip()) and (times_s > EPOCH_S[0]).any():
        return f"is {cell.strip()}, which has lost its last digits; export it in full"
    if may_be_days and len(times_s) and _SPREADSHEET_DAYS[0] < times_s[0] < _SPREADSHEET_DAYS[1]:
        days = np.unique(times_s[np.isfinite(times_s)])
        steps, seconds = np.diff(days), days * 86400
        whole_seconds = (np.abs(seconds - seconds.round()) < 0.002).all()
        many_decimals = (days != days.round(6)).any()
        tiny_steps = len(steps) > 2 and np.median(steps) < 2e-4 and steps.max() < 0.1
        if (whole_seconds and many_decimals and len(steps)) or tiny_steps:
            return "seems to count days, as a spreadsheet does; format it as a date and time"
    return ""


class DateParser:
    """Parses one file's dates, as UTC unless they name a zone."""

    def __init__(self, intervals_only: bool = False) -> None:
        """With `intervals_only`, dates whose day and month could be swapped are accepted."""
        self._intervals_only = intervals_only
        self._day_first: Optional[bool] = None
        self._ambiguous_dates: Set[Tuple[int, int, int]] = set()
        self._has_dates: Optional[bool] = None  # False if the file has only times of day

    def learn_order(self, cells: Sequence[str]) -> None:
        """One date such as 25/03/2024 settles the order of day and month for the whole file."""
        if self._day_first is None and not self._ambiguous_dates:
            for match in map(_TIME.fullmatch, map(str.strip, cells)):
                if match and match["a"] and len(match["a"]) < 4:
                    first, second = int(match["a"]), int(match["b"])
                    if max(first, second) > 12 or match["mark"] == ".":
                        self._day_first = second <= 12
                        return

    def seconds(self, cell: str) -> float:
        """Raises ValueError with a phrase that can follow the cell's value in a message."""
        match = _TIME.fullmatch(cell.strip())
        # The library reads month names, as in "Tue Mar 05 10:00:00 GMT 2024", but ignores a PM.
        named = None if match or re.search("(?i)[AP]M", cell) else email.utils.parsedate_tz(cell)
        if named:
            zone_s = named[-1] or 0
            return float(calendar.timegm(named[:6]) - zone_s)
        if not match or (not match["a"] and ":" not in cell[:4]):
            raise ValueError("not a number, nor a time such as 2024-03-25 14:30:05")
        minutes, seconds = _time_of_day(match)
        has_date = bool(match["a"])
        if self._has_dates not in (None, has_date):
            raise ValueError("but only some of the times have a date")
        self._has_dates = has_date
        days = self._epoch_days(match["a"], match["b"], match["c"]) if has_date else 0
        return 86400 * days + 60 * minutes + seconds

    def _epoch_days(self, first: str, second: str, third: str) -> int:
        if len(first) == 4:
            year, month, day = int(first), int(second), int(third)
        else:
            day, month, year = int(first), int(second), int(third)
            year += 2000 if year < 100 else 0
            if self._day_first is None:
                # While all times are on one day, the order changes no interval.
                self._ambiguous_dates.add((day, month, year))
                if len(self._ambiguous_dates) > 1 and not self._intervals_only:
                    raise ValueError("whose day and month could be swapped; write YYYY-MM-DD")
            if self._day_first is False or (month > 12 and self._day_first is None):
                day, month = month, day
        try:
            return (datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days
        except ValueError:
            raise ValueError("not a date like the others; write YYYY-MM-DD") from None


def _time_of_day(match: Match[str]) -> Tuple[int, float]:
    """The whole minutes since midnight UTC, and the seconds after those."""
    hour, minute = int(match["hour"]), int(match["minute"])
    second = float((match["second"] or "0").replace(",", "."))
    if hour > (12 if match["half"] else 23) or minute > 59 or second >= 61:
        raise ValueError("not a time of day")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    if match["sign"]:
        zone_minutes = 60 * int(match["zone_h"]) + int(match["zone_m"] or 0)
        minute -= zone_minutes if match["sign"] == "+" else -zone_minutes
    return 60 * hour + minute, second
