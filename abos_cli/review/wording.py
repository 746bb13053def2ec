"""The library's messages name command-line options. Here they are reworded to name the page's controls."""

import re
from collections.abc import Callable

from abos.text import inert

# Patterns and their replacements, applied in order. `abos index` stays, since the page cannot do that.
REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"; `abos (list|mark|show)\b[^`]*` (shows|lists) them": "",
    r"`abos mark` and `abos review` do that": "the Accept button does that",
    r"; give the id of the view that is to begin.*": "",
    r"`abos search --vocabulary` lists the words": "“Which words?” lists them",
    r"`abos upgrade --model default` (moves it on and keeps its ids and marks).*": r"`abos upgrade` \1",
    r"`abos mark` makes one": "“New subject” makes one",
    r"`abos index --sources`": "`abos index` with a sources table",
    r"`abos index --include-forgotten` brings it back": "`abos index` can be told to bring it back",
    r"`abos status[^`]*`": "the Footage tab",
    r"`abos (repair|upgrade)`": lambda found: f"“{found[1].title()}” on the Footage tab",
    r"`abos correct undo`": "“Undo” on the Footage tab",
    r"`abos correct (split|join)[^`]*`": lambda found: f"“{found[1].title()}”",
    r"`abos correct clock[^`]*`": "“Set the clock” on the Footage tab",
    r"(give that file as|to replace it with the built-in one, add) --model.*": "that takes the command line",
    r"lower --top, or give a filter": "narrow the list with a filter",
    r"choose a frame with --at SECONDS or --frame N": "give the second at which the person shows",
    r"; --at (and --frame are|is) for video": "",
    r"--at( SECONDS)?\b": "“Second”",
    r"--after\b": "“From”",
    r"--before\b": "“To”",
    r"--path\b": "“File”",
    r"--camera\b": "“Camera”",
    r"--words\b": "“Looks like”",
    r"--min-confidence\b": "“Least confidence”",
    r"--shows\b": "“Its own clock shows”",
    r"--was\b": "“It really was”",
    r"--(region|box)\b": r"the \1",
    r"--id (?=\d)": "S",
    r"--subject\b": "the subject",
}


def for_the_page(message: object) -> str:
    text = message.strerror if isinstance(message, OSError) and message.strerror else str(message)
    for pattern, replacement in REWORDINGS.items():
        text = re.sub(rf"(?<![\w-]){pattern}" if pattern.startswith("--") else pattern, replacement, text)
    return inert(text)
