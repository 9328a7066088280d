"""Times as people write them, in seconds: dates as text, times of day, and finer epoch units."""

import calendar
import datetime
import email.utils
import re
import time
from typing import Optional, Sequence, Set, Tuple

import numpy as np

MAX_TIME_S = 1e11
EPOCH_S = (9e8, 4.2e9)  # 1998 to 2103
_SPREADSHEET_DAYS = (36526, 73050)  # 2000 to 2100
_TIME = re.compile(
    r"(?:(?P<a>\d{1,4})(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<c>\d{1,4})(?:,? +|[T_]))?"
    r"(?P<hour>\d\d?)[:-](?P<minute>\d\d)(?:[:-](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_h>\d\d):?(?P<zone_m>\d\d)?)?",
    re.IGNORECASE,
)
_RECORDED_RUN = re.compile(r"(\d{8}T\d{6})Z-[0-9a-f]{8}$")
_ROUNDED = re.compile(r"\d([.,]\d{0,8})?E\+\d+", re.IGNORECASE)


def is_date(cell: str) -> bool:
    """Or a time of day, rather than a number."""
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
    """Since 1970, if `LogWriter` named the run, on a device that knew the date."""
    match = _RECORDED_RUN.search(run)
    try:
        start_s = calendar.timegm(time.strptime(match[1], "%Y%m%dT%H%M%S")) if match else 0
    except ValueError:
        return None
    return float(start_s) if EPOCH_S[0] < start_s < EPOCH_S[1] else None


def spreadsheet_damage(cell: str, times_s: np.ndarray, may_be_days: bool) -> str:
    """What a spreadsheet did to these times, of which `cell` is one; empty if nothing."""
    if _ROUNDED.fullmatch(cell.strip()) and (times_s > EPOCH_S[0]).any():
        return f"is {cell.strip()}, which has lost its last digits; export it in full"
    if may_be_days and len(times_s) and _SPREADSHEET_DAYS[0] < times_s[0] < _SPREADSHEET_DAYS[1]:
        days = np.unique(times_s[np.isfinite(times_s)])
        steps, seconds = np.diff(days), days * 86400
        whole = (np.abs(seconds - seconds.round()) < 0.002).all() and (days != days.round(6)).any()
        tiny = len(steps) > 2 and np.median(steps) < 2e-4 and steps.max() < 0.1
        if (whole and len(steps)) or tiny:
            return "seems to count days, as a spreadsheet does; format it as a date and time"
    return ""


class Dates:
    """Reads one file's dates, as UTC unless they name a zone."""

    def __init__(self, gaps_only: bool = False) -> None:
        """With `gaps_only`, it does not matter which number is the day and which the month."""
        self._gaps_only = gaps_only
        self._day_first: Optional[bool] = None
        self._unsure: Set[Tuple[int, int, int]] = set()
        self._dated: Optional[bool] = None

    def learn(self, cells: Sequence[str]) -> None:
        """One date such as 25/03/2024 settles the order of day and month for the rest."""
        if self._day_first is None and not self._unsure:
            for match in map(_TIME.fullmatch, map(str.strip, cells)):
                if match and match["a"] and len(match["a"]) < 4:
                    first, second = int(match["a"]), int(match["b"])
                    if max(first, second) > 12 or match["mark"] == ".":
                        self._day_first = second <= 12
                        return

    def seconds(self, cell: str) -> float:
        """Raises ValueError, with words that follow the cell's value in a message."""
        match = _TIME.fullmatch(cell.strip())
        # Such as Java's "Tue Mar 05 10:00:00 GMT 2024". The library would overlook a PM.
        named = None if match or re.search("(?i)[AP]M", cell) else email.utils.parsedate_tz(cell)
        if named:
            return float(calendar.timegm(named[:6]) - (named[9] or 0))
        if not match or (not match["a"] and ":" not in cell[:4]):
            raise ValueError("not a number, nor a time such as 2024-03-25 14:30:05")
        hour, minute = int(match["hour"]), int(match["minute"])
        second = float((match["second"] or "0").replace(",", "."))
        if hour > (12 if match["half"] else 23) or minute > 59 or second >= 61:
            raise ValueError("not a time of day")
        if self._dated == (not match["a"]):
            raise ValueError("but only some of the times have a date")
        self._dated = bool(match["a"])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].upper() == "PM")
        if match["sign"]:
            minute -= int(match["sign"] + "1") * (
                60 * int(match["zone_h"]) + int(match["zone_m"] or 0)
            )
        days = self._days(match["a"], match["b"], match["c"]) if match["a"] else 0
        return 86400 * days + 3600 * hour + 60 * minute + second

    def _days(self, *parts: str) -> int:
        year, month, day = map(int, parts)
        if len(parts[0]) < 4:
            day, year = year, day + 2000 * (day < 100)
            if self._day_first is None:
                # Within one day, the order changes no interval.
                self._unsure.add((day, month, year))
                if len(self._unsure) > 1 and not self._gaps_only:
                    raise ValueError("whose day and month could be swapped; write YYYY-MM-DD")
            if self._day_first is False or (month > 12 and self._day_first is None):
                day, month = month, day
        try:
            return (datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days
        except ValueError:
            raise ValueError("not a date like the others; write YYYY-MM-DD") from None
