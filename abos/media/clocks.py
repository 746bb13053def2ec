"""Wall-clock time. It comes from a sources table or from EXIF, and never from a file's own dates."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

from abos_models.errors import AbosError

FIXED_ZONE = re.compile(r"(?:UTC|GMT)?\s*([+-])\s*(\d\d?)(?::?([0-5]\d)(?::00)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """What a sources table says about a file."""

    camera: str | None = None
    start: str | None = None  # ISO 8601, by the camera's clock
    zone: str | None = None
    offset: float | None = None  # seconds to add to the camera's clock

    def began(self, taken: str | None) -> datetime | None:
        """The true time of the first frame. `taken` is EXIF's. Without any zone, it is the local time there."""
        if not (stated := self.start or taken):
            return None
        moment = datetime.fromisoformat(stated)
        if self.zone:
            zone = parse_zone(self.zone)
            moment = moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
        return later(moment, self.offset or 0)


def later(moment: datetime, seconds: float) -> datetime:
    """By elapsed time, across a change to or from summer time too."""
    if moment.tzinfo is None:
        return moment + timedelta(seconds=seconds)
    return (moment.astimezone(UTC) + timedelta(seconds=seconds)).astimezone(moment.tzinfo)


def time_origin(times: Iterable[datetime]) -> datetime | None:
    """The time to measure the others from: one with a zone if there is any, which it then lends to the rest."""
    return max(times, key=lambda time: time.tzinfo is not None, default=None)


def seconds_between(start: datetime, end: datetime) -> float:
    """A time without a zone is taken to be in the other's."""
    if zone := start.tzinfo or end.tzinfo:
        start, end = (moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC) for moment in (start, end))
    return (end - start).total_seconds()


def parse_zone(text: str) -> tzinfo:
    if text.upper() in ("UTC", "GMT", "Z", "0"):
        return UTC
    if (fixed := FIXED_ZONE.fullmatch(text)) and int(fixed[2]) <= 14:
        return timezone(int(f"{fixed[1]}1") * timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0)))
    if "/" in text:
        try:
            return ZoneInfo(text)
        except (KeyError, ValueError, OSError):
            if name := next((name for name in available_timezones() if name.lower() == text.lower()), None):
                return ZoneInfo(name)
    raise AbosError(f'"{text}" is not a time zone; write a name like Europe/Paris, or an offset like +01:00')


def _named_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise ValueError(name)  # abbreviations such as IST and CST each stand for several zones
    return None if offset is None else timezone(timedelta(seconds=offset))


def parse_time(text: str, needs_clock: bool = False) -> datetime:
    """ISO 8601, or any spelling with only one meaning."""
    advice = "write it like 2026-03-14 15:09:26"
    # dateutil reads "UTC+2" as POSIX does, two hours west, and knows neither EXIF's dates nor "14.03.2026, 15:09".
    plain = re.sub(r"(?i)\s*(UTC|GMT)\s*(?=[+-])", "", text.strip())
    plain = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", plain)
    plain = re.sub(r"(?<=\d{4}),\s+", " ", plain)
    year_first = bool(re.match(r"\d{4}", plain))
    try:
        # A part that the text leaves out shows as a difference between readings with two defaults.
        first, other = (
            parser.parse(plain, default=default, tzinfos=_named_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2, 1))
        )
        swapped = first if year_first else parser.parse(plain, default=first, dayfirst=True, tzinfos=_named_zone)
    except (ValueError, OverflowError) as error:
        raise AbosError(f'"{text}" is not a date and time; {advice}') from error
    if first.date() != other.date() or f"{first.year}" not in plain or not 1900 < first.year < 9000:
        raise AbosError(f'"{text}" lacks a full date with a four-digit year; {advice}')
    if needs_clock and first != other:
        raise AbosError(f'"{text}" lacks a time of day; {advice}')
    if first != swapped:
        raise AbosError(f'"{text}" could be {first:%d %B} or {swapped:%d %B}; {advice}')
    return first
