"""What a hand-over says about itself, in README.txt and in report.pdf. It claims only what was done."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill

from abos.export.film import FILM
from abos.export.manifest import DESCRIPTION, MANIFEST
from abos.export.stops import UNCHANGED, Stop, corrections_along
from abos.text import Row, inert

TO_CHECK, REPORT, ORIGINALS = "frames-to-check.csv", "report.pdf", "originals"

CAUTION = (
    "This folder holds candidates that a person chose from a search by appearance. They are not identifications: "
    "different people can look alike."
)
CONTENTS = {
    REPORT: "begin here: the route with pictures, how it was found, and its limits",
    FILM: "the whole route in order, with a card before each sighting",
    "route.csv": "the sightings in order of time: camera, entry, exit, why it ended, notes and corrections",
    "candidates.csv": "a row for each source file of each: its SHA-256, and the frames that the clip is made of",
    "clips/": "a video of each sighting, with a little time before and after",
    "stills/": "one picture from each of those files",
    TO_CHECK: "if it is here: where the person could not be told from someone else, or was not seen",
    DESCRIPTION: "the same rows, the model, the searches, how many files were examined, and the head of the log",
    MANIFEST: "the hash of every other file here",
}
DERIVED = (
    "The film, the clips and the stills are DERIVED, and are not the original recordings. They were decoded from the "
    "source files, changed, and encoded again, without sound. Video larger than about 2560x1440 was scaled down."
)
WITH_ORIGINALS = (
    f"The folder {ORIGINALS}/ holds the source files, whole and unaltered. THEY SHOW EVERYONE who was recorded, with "
    "any sound. Nobody is hidden in them."
)
WHOLE_SCENES = ["Whole scenes were asked for, so everyone shows. In a clip the person is outlined."]
REDACTED = [
    "The person is sharp within their outline, and has a yellow box. A person detector looked at every frame, and "
    "everyone else whom it found was painted over. The place is sharp only where a video showed it unchanged in the "
    "minutes around, or in all of a shorter recording. All else was reduced to coarse patches. Where the person was "
    "behind someone, or was not recognised, nobody is shown. Their head is hidden where it could not be told from "
    "someone else's. The reviewer may have hidden more.",
    "This was done by a program. It then ran the same detector over each clip and still, and hid or listed anyone "
    "else whom that found. So someone whom the detector cannot find may still show: a part of someone right beside "
    "the person, such as the face of a child whom they carry, or someone who keeps quite still. Someone "
    "who looks like the person can be taken for them.",
]
OBJECTS = {
    True: "Vehicles and screens were hidden where the detector found them. Signs and reflections were not looked for.",
    False: "Vehicles, screens, signs and reflections were not looked for, and can show if they did not move.",
}
SOURCE_CHECK = (
    "source_check says whether the source still had its recorded hash at the time of the export. Where it does not say "
    f'"{UNCHANGED}", the clip lacks that file, and its still is the thumbnail that was kept when it was indexed. '
    "That may be from a nearby frame, which still_frame gives. Unless whole scenes were asked for, all of it is hidden."
)
HOW_TO_CHECK = f"""\
To check that nothing here has changed, run either of these in this folder:

    sha256sum -c {MANIFEST}
    abos verify .

The second also finds added files. Both trust {MANIFEST}, so get its own hash from the sender by another route."""


@dataclass(frozen=True)
class Statement:
    subject: str | None
    note: str | None  # the reviewer's, on the subject
    reason: str | None
    whole_scenes: bool
    finds_objects: bool  # the detector knows vehicles and screens
    originals: bool
    stops: Sequence[Stop]
    to_check: Sequence[Row]

    @property
    def heading(self) -> dict[str, str]:
        given = {"Subject": self.subject or "none named", "Reason": self.reason or "none given"}
        return given | ({"Note": self.note} if self.note else {})

    @property
    def treatment(self) -> list[str]:
        """Paragraphs on what was done to the pictures."""
        return [DERIVED, *(WHOLE_SCENES if self.whole_scenes else [*REDACTED, OBJECTS[self.finds_objects]])]

    @property
    def sources(self) -> dict[str, str]:
        """Each source's name, by its SHA-256."""
        return {str(row["sha256"]): Path(str(row["path"])).name for stop in self.stops for row in stop.parts}

    def readme(self) -> bytes:
        contents = CONTENTS | (
            {f"{ORIGINALS}/": "the unaltered sources, which show everyone"} if self.originals else {}
        )
        skimmed = [f"{stop.title}: {text}" for stop in self.stops for text in stop.skimming]
        parts = [
            *(fill(text, 116) for text in [CAUTION, *[WITH_ORIGINALS] * self.originals]),
            "\n".join(f"{name + ':':<8} {inert(text)}" for name, text in self.heading.items()),
            "\n".join(f"{name:<20} {text}" for name, text in contents.items()),
            *(fill(inert(text), 116) for text in [*self.treatment, *skimmed, *corrections_along(self.stops)]),
            "\n".join(["The sources:", *(f"    {sha256}  {inert(name)}" for sha256, name in self.sources.items())]),
            fill(SOURCE_CHECK, 116),
            HOW_TO_CHECK,
        ]
        return ("\n\n".join(parts) + "\n").encode()
