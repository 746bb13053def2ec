"""Wall-clock time. It comes from a sources table or from inside a file, and never from a file's own dates."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from abos_models.errors import AbosError

FIXED_ZONE = re.compile(r"(?:UTC|GMT)?\s*([+-])\s*(\d\d?)(?::?([0-5]\d)(?::00)?)?", re.IGNORECASE)
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
WEEKDAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<name>[a-z]{3,9})\.?"
# The forms that are read, which docs/footage.md lists.
DATES = (
    r"(?P<year>\d{4})(?P<mark>[-/.:_])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    r"(?P<one>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark)(?P<year>\d{4})",
    rf"(?P<year>\d{{4}})[- ]{_MONTH}[- ]{_DAY}",
    rf"{_DAY}[- /]?{_MONTH},?[- /]?(?P<year>\d{{4}})",
    rf"{_MONTH} {_DAY},? (?P<year>\d{{4}})",
)
CLOCKS = (
    r"(?P<hour>\d\d?)(?P<mark>[-:._])(?P<minute>\d\d)(?:(?P=mark)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?",
    r"(?P<hour>\d\d)(?P<minute>\d\d)(?:(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?",
    r"(?P<hour>\d\d?)(?:h(?:(?P<minute>\d\d)(?:m(?:(?P<second>\d\d)s)?)?)?)?",
)
AFTER_CLOCK = (
    r"(?: ?(?P<half>[ap])\.?m\.?)?(?: ?(?P<zone>z|utc|gmt|(?:utc|gmt)[+-]\d\d?(?::?\d\d)?|[+-]\d\d(?::?\d\d)?))?"
)
ADVICE = "write it like 2026-03-14 15:09:26"
# A stated end agrees with a video's length if they differ by less than so many seconds, or this share.
END_SLACK, END_SHARE = 5, 0.02


@dataclass(frozen=True)
class Source:
    """A file's clock, as a sources table gives it."""

    start: str | None = None  # ISO 8601, by the camera's clock
    zone: str | None = None
    offset: float | None = None  # seconds to add to the camera's clock
    end: str | None = None  # ISO 8601, by the camera's clock; without seconds if it is known only to the minute

    def began(self, taken: str | None, shown_in: tzinfo | None = None) -> datetime | None:
        """The true time of the file's start. `taken` is the file's own, and `shown_in` the case's zone.

        Without any zone of its own, it is the local time there.
        """
        if not (stated := self.start or taken):
            return None
        moment = datetime.fromisoformat(stated)
        if self.zone:
            zone = parse_zone(self.zone)
            if not moment.tzinfo and len(readings(moment, zone)) > 1:
                return None
            moment = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
        return later(in_zone(moment, shown_in), self.offset or 0)

    def stated_length(self, taken: str | None) -> float | None:
        """The seconds from the start to the stated end."""
        began, ended = self.began(taken), replace(self, start=self.end).began(None)
        return seconds_between(began, ended) if began and ended else None

    def runs_true(self, taken: str | None, length: float | None, whole: bool = True) -> bool | None:
        """Whether a video of that length fills the time up to its stated end. None if there is no telling.

        One that is not `whole` may fall short of it.
        """
        if length is None or (stated := self.stated_length(taken)) is None:
            return None
        slack = max(END_SLACK, END_SHARE * stated) + 60 * (not re.search(r"T\d\d:\d\d:", self.end or ""))
        return True if abs(stated - length) <= slack else None if length < stated and not whole else False


def in_zone(moment: datetime, zone: tzinfo | None) -> datetime:
    """The same instant by that zone's clocks. A local time stays as it is."""
    return moment.astimezone(zone) if zone and moment.tzinfo else moment


def case_zone(files: Mapping[tuple[str, bool], int]) -> str | None:
    """The one zone for a case, given how many files have each zone, and whether a table stated it.

    Recorders that keep UTC stand somewhere else, so any other zone comes first. Then a stated one, then a named one.
    """

    def rank(key: tuple[str, bool]) -> tuple[bool, bool, bool, int, str]:
        local = any(parse_zone(key[0]).utcoffset(datetime(2026, month, 1)) for month in (1, 7))
        return local, key[1], "/" in key[0], files[key], key[0]

    return max(files, key=rank)[0] if files else None


def readings(moment: datetime, zone: tzinfo | None) -> list[datetime]:
    """The instants that a local time may mean in a zone: two, the earlier first, if the clocks change around it."""
    if moment.tzinfo or not zone:
        return [moment]
    return sorted({moment.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)})


def later(moment: datetime, seconds: float) -> datetime:
    """Add elapsed seconds, correctly across a change to or from summer time."""
    if moment.tzinfo is None:
        return moment + timedelta(seconds=seconds)
    return (moment.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(moment.tzinfo)


def time_origin(times: Iterable[datetime]) -> datetime | None:
    """A time to measure the others from. It prefers one with a zone, in which those without one are then read."""
    return max(times, key=lambda time: time.tzinfo is not None, default=None)


def seconds_between(start: datetime, end: datetime) -> float:
    """A time without a zone is taken to be in the other's."""
    if zone := start.tzinfo or end.tzinfo:
        start, end = (moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC) for moment in (start, end))
    return (end - start).total_seconds()


@cache
def parse_zone(text: str) -> tzinfo:
    if text.upper() in ("UTC", "GMT", "Z", "0"):
        return UTC
    if (fixed := FIXED_ZONE.fullmatch(text)) and int(fixed[2]) <= (14 if fixed[1] == "+" else 12):
        return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0)))
    if "/" in text:
        try:
            return ZoneInfo(text)
        except (KeyError, ValueError, OSError):
            if name := next((name for name in available_timezones() if name.lower() == text.lower()), None):
                return ZoneInfo(name)
    raise AbosError(f'"{text}" is not a time zone; write a name like Europe/Paris, or an offset like +01:00')


def _date(parts: dict[str, str], text: str) -> date:
    if name := parts.get("name"):
        parts["month"] = str([month.startswith(name) for month in MONTHS].index(True) + 1)
    if "one" in parts:
        month, day = sorted(int(parts[key]) for key in ("one", "other"))
        if 0 < month < day <= 12:
            one, other = (f"{a:02} {MONTHS[b - 1].title()}" for a, b in ((day, month), (month, day)))
            raise AbosError(f'"{text}" could be {one} or {other}; {ADVICE}')
        parts |= {"month": str(month), "day": str(day)}
    if not 1900 < int(parts["year"]) < 9000:
        raise ValueError
    return date(*(int(parts[key]) for key in ("year", "month", "day")))


def _clock(rest: str, iso: bool, text: str) -> time:
    if not (found := next(filter(None, (re.fullmatch(form + AFTER_CLOCK, rest) for form in CLOCKS)), None)):
        raise ValueError
    parts = found.groupdict("")
    zone, hour = parts["zone"], int(parts["hour"])
    if zone.startswith("-") and (parts.get("mark") == "-" or not (parts["second"] or iso)):
        raise AbosError(f'"{text}" could be a range or have a time zone; give one moment, and a zone like UTC-05:00')
    if parts["half"]:
        hour = range(1, 13).index(hour) + 1  # which refuses 15 PM
        hour = hour % 12 + 12 * (parts["half"] == "p")
    minute, second, fraction = (
        int(x or 0) for x in (parts["minute"], parts["second"], parts.get("fraction", "")[:6].ljust(6, "0"))
    )
    if zone and (fixed := FIXED_ZONE.fullmatch(zone)) and (fixed[3] or "00") not in ("00", "30", "45"):
        raise ValueError
    return time(hour, minute, second, fraction, parse_zone(zone) if zone else None)


def parse_time(text: str, needs_clock: bool = False) -> datetime:
    """Parse a date and time in one of the forms above. An ambiguous one is refused."""
    plain = " ".join(text.replace("\N{MINUS SIGN}", "-").lower().split())
    weekday = re.match(rf"({'|'.join(WEEKDAYS)})[a-z]*\.?,? ", plain)
    plain = re.sub(
        r"^([a-z]+ \d\d?) (\d\d:\d\d:\d\d(?: utc| gmt)?) (\d{4})$",
        r"\1 \3 \2",
        plain[weekday.end() if weekday else 0 :],
    )
    forms = (
        re.fullmatch(rf"{form}(?:(?P<join>t|_|,? (?:at |- )?|,|-|(?=\d{{6}}))(?P<rest>.+))?", plain) for form in DATES
    )
    if not (found := next(filter(None, forms), None)):
        raise AbosError(f'"{text}" lacks a full date with a four-digit year; {ADVICE}')
    if needs_clock and not found["rest"]:
        raise AbosError(f'"{text}" lacks a time of day; {ADVICE}')
    try:
        day = _date(found.groupdict(), text)
        clock = _clock(found["rest"], found["join"] == "t", text) if found["rest"] else time()
    except ValueError as error:
        raise AbosError(f'"{text}" is not a date and time in a form that abos reads; {ADVICE}') from error
    if weekday and WEEKDAYS[day.weekday()] != weekday[1]:
        raise AbosError(f'"{text}" has another day of the week than its date; {ADVICE}')
    return datetime.combine(day, clock)


def _limit(given: str | datetime | None, days: Callable[[], Iterable[date]]) -> datetime | None:
    """Parse --after or --before. A time of day without a date is allowed if the footage covers only one day."""
    if not isinstance(given, str):
        return given
    if not re.match(r"\s*\d\d?(:\d\d|h|\s*[ap]\.?m)", given, re.IGNORECASE) or re.search(r"[ /.-]\d{4}\s*$", given):
        return parse_time(given)
    day = None
    for other in days():
        if (day := day or other) != other:
            both = " and ".join(map(str, sorted((day, other))))
            raise AbosError(f'"{given}" has no date, and the footage is from several days, such as {both}; {ADVICE}')
    if not day:
        raise AbosError(f'"{given}" has no date, and no file has a known time; `abos index --sources` gives them one')
    try:
        return datetime.combine(day, _clock(" ".join(given.lower().split()), False, given))
    except ValueError as error:
        raise AbosError(f'"{given}" is not a time in a form that abos reads; {ADVICE}') from error


@dataclass(frozen=True)
class Period:
    """What --after and --before let through, limits included."""

    after: datetime | None = None
    before: datetime | None = None

    @classmethod
    def of(
        cls, after: str | datetime | None, before: str | datetime | None, days: Callable[[], Iterable[date]]
    ) -> "Period":
        first, last = (_limit(given, days) for given in (after, before))
        if first and last and bool(first.tzinfo) == bool(last.tzinfo) and first > last:
            raise AbosError("--after is later than --before")
        if first and first == last and first.time() == time():
            raise AbosError(
                "--after and --before are the same moment, since a date alone is its midnight; "
                f"for that whole day, give --before {first.date() + timedelta(1)}"
            )
        return cls(first, last)

    def __bool__(self) -> bool:
        return bool(self.after or self.before)

    @property
    def seconds(self) -> float:
        return seconds_between(self.after, self.before) if self.after and self.before else math.inf

    def window(self, began: datetime) -> tuple[float, float]:
        """The period in seconds from a file's start. A limit in the hour that summer time repeats takes in both."""
        return (
            seconds_between(began, readings(self.after, began.tzinfo)[0]) if self.after else -math.inf,
            seconds_between(began, readings(self.before, began.tzinfo)[-1]) if self.before else math.inf,
        )

    def passes(self, moment: datetime) -> bool:
        """A limit without a zone is compared with what the camera's clock showed."""

        def since(limit: datetime) -> float:
            return seconds_between(limit, moment if limit.tzinfo else moment.replace(tzinfo=None))

        return (since(self.after) if self.after else 0) >= 0 >= (since(self.before) if self.before else 0)
