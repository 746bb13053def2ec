"""Patterns such as `{camera}_{start}.mp4`, which read a camera and times from a file's path.

A pattern is a row of fixed parts, each a regular expression, with open parts between them: stars and the camera. Every
way of filling the open parts is tried, so that a name with two readings is noticed.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from abos.media.clocks import parse_zone
from abos_models.errors import AbosError

MORNING, AFTERNOON = r"a\.?m|上午|午前|오전", r"p\.?m|下午|午後|오후"
HALF = rf"(?:(?<![a-z])|(?<=\dt))(?:{MORNING}|{AFTERNOON})(?![a-z])"
# A minus sign begins a zone only after seconds, and before nothing that could be the rest of another time.
ZONE = r"(?:z|[ _]?(?:utc|gmt))(?![a-z+]|-\d\d?(?!\d))|(?:utc|gmt)?(?:\+|(?<=\d{6})-|(?<=\d\d\D\d\d\D\d\d)-)"
ZONE += r"(?:0\d|1[0-4]):?(?:00|30|45)(?![-_.:]?\d)"
YEAR = r"(?:19|20)\d\d"
DATE = rf"{YEAR}\D?\d\d\D?\d\d"
WITH_SECONDS = "|".join(rf"{mark}\d\d{mark}\d\d" for mark in ("-", "_", r"\.", ":", " "))
# In order of preference. An hour has one digit only where the rest leaves no doubt that it is no channel's number.
TIMES = (
    rf"\d\d(?:{WITH_SECONDS}|[h時时]\d\d[m分]\d\d|\d{{4}}(?:\d{{3}}(?!\d))?)",
    rf"(?<!\d)\d(?:(?:{WITH_SECONDS})(?![-_.:]?\d\d(?!\d))|[-_.:h]\d\d(?=[ _]?{HALF}))",
    r"\d\d[^\d/]?\d\d(?:[^\d/]?\d\d)??",
)
TIME = rf"(?!{YEAR}(?:-\d\d-|_\d\d_|\.\d\d\.)\d\d(?!\d))(?:{'|'.join(TIMES)})"  # the year of a date is no time
AFTER_TIME = rf"(?:[ _.-]?{HALF})?(?:{ZONE})?"
BETWEEN = r"\D{0,4}"

FIELDS = {name: rf"(?P<{name}>\d\d)" for name in ("month", "day", "minute", "second")}
FIELDS |= {
    "year": rf"(?P<year>{YEAR})",
    "hour": r"(?P<hour>\d\d|(?<!\d)\d(?!\d))",
    "date": rf"(?P<date>{DATE})",
    "time": rf"(?P<time>{TIME}){AFTER_TIME}",
    "start": rf"(?P<date>{DATE}){BETWEEN}(?P<time>{TIME}){AFTER_TIME}",
    "end": rf"(?:(?P<end_date>{DATE}){BETWEEN})?(?P<end_time>{TIME}){AFTER_TIME}",
    "other": rf"{DATE}{BETWEEN}{TIME}{AFTER_TIME}",
    "unix": r"(?P<unix>\d{10})(?:\d{3})?",
    "camera": "",
}
CLOCK = "year", "month", "day", "hour", "minute"
GIVES = {"date": CLOCK[:3], "time": (*CLOCK[3:], "second"), "other": ()}
GIVES |= dict.fromkeys(("start", "unix"), (*CLOCK, "second"))
TOKEN, OPEN = re.compile(r"(\{\w+\}|\*+)"), re.compile(r"(\{camera\}|\*+)", re.IGNORECASE)
STAMP = re.compile(rf"(?<!\d){FIELDS['start']}(?!\d)", re.IGNORECASE)  # what looks like a date with a time of day
MOST_OPEN = 6  # the most open parts in a pattern, which bounds backtracking

Fields = dict[str, tuple[int, int]]  # where in the path each field is


class AmbiguousNameError(AbosError):
    """A pattern has two readings of a name."""


@dataclass(frozen=True)
class Reading:
    """What a pattern makes of a path. Times are ISO 8601."""

    camera: str | None = None
    start: str | None = None
    end: str | None = None  # without seconds if the name has none
    of_folder: bool = False  # the start is all in a folder's name, so other files may share it

    @property
    def cells(self) -> dict[str, str]:
        return {name: value for name in ("camera", "start", "end") if (value := getattr(self, name))}

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.cells.items())


@dataclass(frozen=True)
class Pattern:
    fixed: list[re.Pattern[str]]
    opens: list[str]  # what lies between two fixed parts: "{camera}", or stars

    def fits(self, path: str, at: int, part: int = 0) -> Iterator[tuple[Fields, list[tuple[int, int]]]]:
        """Each way to match from that offset on: the fields, and the stretches that no fixed part has read."""
        if not (found := self.fixed[part].match(path, at)):
            return
        own = {name: found.span(name) for name, text in found.groupdict().items() if text}
        if part == len(self.opens):
            yield own, [(found.end(), len(path))]
            return
        camera, start = self.opens[part] == "{camera}", found.end()
        for end in range(start + camera, f"{path}/".index("/", start) + 1):
            for rest, unread in self.fits(path, end, part + 1):
                yield own | rest | ({"camera": (start, end)} if camera else {}), [(start, end), *unread]


def is_pattern(written: str) -> bool:
    return any(token.lower()[1:-1] in FIELDS or token[0] == "*" for token in TOKEN.findall(written))


def _check(written: str) -> None:
    names = [token.lower()[1:-1] for token in TOKEN.findall(written) if token[0] != "*"]
    if unknown := [name for name in names if name not in FIELDS]:
        known = ", ".join(f"{{{name}}}" for name in sorted(FIELDS))
        raise AbosError(f"{{{unknown[0]}}} is not a field of a pattern; those are {known}")
    if len(OPEN.findall(written)) > MOST_OPEN:
        raise AbosError(f"a pattern may have at most {MOST_OPEN} stars")
    given = [part for name in names for part in GIVES.get(name, (name,))]
    if len(given) > len(set(given)):
        raise AbosError("the pattern has a field twice; write {end}, {other} or * for the second")
    if 0 < (parts := sum(name in given for name in CLOCK)) < len(CLOCK) or ("end" in given and not parts):
        raise AbosError("the pattern gives a part of a start; it needs a date and a time of day")


@cache
def compile_pattern(written: str) -> Pattern:
    """It matches the end of a file's path, with or without its suffix, or of a parent's."""
    _check(written)
    parts = re.split(r"[/\\]", unicodedata.normalize("NFKC", written))
    pieces = OPEN.split("/" + "/".join(part for part in parts if part not in ("", ".", "..")))
    opens, fixed = [piece.lower() for piece in pieces[1::2]], []
    for piece, before, after in zip(pieces[::2], ["", *opens], [*opens, ""], strict=True):
        tokens = TOKEN.split(piece)
        body = "".join(FIELDS[x.lower()[1:-1]] if n % 2 else re.escape(x) for n, x in enumerate(tokens))
        # A star never takes some of a number's digits and leaves the others to a field.
        left = r"(?<!\d)" * (before.startswith("*") and piece.startswith("{"))
        right = r"(?!(?<=\d)\d)" * (after.startswith("*") and piece.endswith("}"))
        fixed.append(re.compile(left + body + (right if after else r"(?:(?:\.\w+)?$|/)"), re.IGNORECASE))
    return Pattern(fixed, opens)


def _moment(path: str, day: str, clock: list[tuple[int, int]]) -> tuple[datetime, bool]:
    """A date and the time of day at those places of the path, and whether that has seconds. May raise ValueError."""
    digits = "".join(part.zfill(2) for start, end in clock for part in re.findall(r"\d+", path[start:end]))
    before, after, hour = path[: min(clock)[0]], path[max(clock)[1] :], int(digits[:2])
    marks = re.match(rf"[ _.-]?({HALF})", after, re.IGNORECASE)
    if half := marks or re.search(rf"({HALF})[ _.-]?$", before, re.IGNORECASE):
        afternoon = bool(re.match(AFTERNOON, half[1], re.IGNORECASE))
        if hour > 12 and not afternoon:
            raise ValueError
        hour = hour % 12 + 12 * afternoon
    zone = re.compile(ZONE, re.IGNORECASE).match(path, max(clock)[1] + (marks.end() if marks else 0))
    moment = datetime.strptime(re.sub(r"\D", "", day) + f"{hour:02}{digits[2:6]:0<4}", "%Y%m%d%H%M%S")
    return moment.replace(tzinfo=parse_zone(zone[0].strip(" _")) if zone else None), len(digits) > 4


def _reading(path: str, fields: Fields) -> Reading:
    """Raises ValueError if the digits make no date or time."""
    texts = {name: path[start:end] for name, (start, end) in fields.items()}
    camera = texts["camera"].encode(errors="replace").decode() if "camera" in texts else None
    if "unix" in texts:
        start, clock = datetime.fromtimestamp(int(texts["unix"]), UTC), [fields["unix"]]
    elif clock := [fields[name] for name in ("time", "hour", "minute", "second") if name in fields]:
        start, _ = _moment(path, texts.get("date") or "".join(texts[name] for name in CLOCK[:3]), clock)
    else:
        return Reading(camera)
    end = None
    if "end_time" in fields:
        last, exact = _moment(path, texts.get("end_date") or str(start.date()), [fields["end_time"]])
        last = last.replace(tzinfo=last.tzinfo or start.tzinfo)
        if "end_date" not in texts and last.time() < start.time().replace(second=0):
            last += timedelta(days=1)
        end = last.isoformat(timespec="seconds" if exact else "minutes")
    return Reading(camera, start.isoformat(), end, max(clock)[1] <= path.rfind("/"))


def _stamps(path: str, first: int, beyond: int) -> Iterator[tuple[re.Match[str], str]]:
    """The dates with a time of day in a stretch of the path."""
    for found in STAMP.finditer(path, first, beyond):
        with suppress(ValueError):
            yield found, _moment(path, found["date"], [found.span("time")])[0].isoformat()


def _rivals(path: str, fields: Fields, unread: list[tuple[int, int]], reading: Reading) -> Iterator[Reading]:
    """Other times that the pattern passes over, and that are as likely to be the start.

    Those are an earlier one in the same name, of which the pattern's would be the end; and one in a name further down.
    """
    at = max(fields[name][1] for name in ("unix", "time", "minute") if name in fields)
    name_begins, name_ends = path.rfind("/", 0, at), f"{path}/".index("/", at)
    for found, start in (stamp for stretch in unread for stamp in _stamps(path, *stretch)):
        if (start != reading.start and found.start() > name_ends) or (
            start < str(reading.start) and name_begins < found.start() < at
        ):
            yield Reading(start=start)


def read_name(written: str, file: Path) -> Reading | None:
    """What the pattern finds in the file's path, as far down as it fits. None if it fits nowhere."""
    path, pattern = unicodedata.normalize("NFKC", file.as_posix()), compile_pattern(written)
    for slash in reversed([found.start() for found in re.finditer("/", path)]):
        readings: list[Reading] = []
        for fields, unread in pattern.fits(path, slash):
            with suppress(ValueError):
                readings.append(reading := _reading(path, fields))
                readings += _rivals(path, fields, unread, reading) if reading.start else ()
            if readings and (other := next((x for x in readings if x.start != readings[0].start), None)):
                raise AmbiguousNameError(
                    f"{written} has two readings of {file}: {readings[0]}; and {other}. "
                    "Write {end} or {other} where the second time is"
                )
        if readings:
            return readings[0]  # where a camera borders on a star, its name is the shortest that fits
    return None


def suggest_pattern(file: Path) -> str | None:
    """A pattern that reads the time in a file's name, if that seems to hold one."""
    stem = unicodedata.normalize("NFKC", file.stem)
    stamps = list(_stamps(stem, 0, len(stem)))[:2]
    if stamps:
        (first, _), (last, _) = stamps[0], stamps[-1]
        times = "{start}" + (stem[first.end() : last.start()] + "{end}") * (last is not first)
        before = re.sub(r"^.*[^\W_]", "*", stem[: first.start()])
        guesses = [before + times + "*" * (last.end() < len(stem))]
    else:
        guesses = ["{date}/{time}*", "{date}/*_{time}*", "{date}/{hour}/*/{minute}.{second}", "*{unix}*"]
    for guess in guesses:
        with suppress(AbosError):
            reading = read_name(guess, file)
            if reading and not reading.of_folder and "2000" < str(reading.start) < str(datetime.now().year + 2):
                return guess + file.suffix
    return None
