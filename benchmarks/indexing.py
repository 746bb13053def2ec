"""`abos index` beside its baselines: the peer, FFmpeg's bare decoding, and `find`."""

import shutil
import statistics
import sys
from pathlib import Path

from inputs import Inputs
from PIL import Image
from quiet_video import BUSY_PIECES, PIECE, QUIET_PIECES
from timing import ABOS, BY_CPU, Cost, cost, heading, in_turns, median, output, row

from abos.store.schema import SCHEMA
from abos_models.devices import cores

UNCHANGED = 100_000  # files
PACE = "cores that keep pace with 1,000 cameras"


def _index(inputs: Inputs, *arguments: object) -> Cost:
    """Into a new store."""
    return cost(*ABOS, "index", *arguments, "--store", inputs.scratch("new"))


def _beside_peer(inputs: Inputs, cases: dict[str, list[Path]]) -> None:
    """The peer runs before and after, since a machine's speed drifts."""
    heading("`abos index`, frames a second", "abos", "the peer", "ratio")
    for what, files in cases.items():
        peer = sys.executable, Path(__file__).with_name("peer.py"), inputs.peer, *files
        (frames, _, before), ours, (*_, after) = output(*peer).split(), _index(inputs, *files), output(*peer).split()
        theirs = statistics.mean(map(float, (before, after)))
        row(what, int(frames) / ours.seconds, int(frames) / theirs, theirs / ours.seconds)


def stills(inputs: Inputs) -> None:
    large = [path for path in inputs.stills if Image.open(path).height >= 1080]
    _beside_peer(inputs, {"The gallery": inputs.stills} | ({"Its 1080p stills": large} if large else {}))


def video(inputs: Inputs) -> None:
    _beside_peer(inputs, {f"`{path.name}`": [path] for path in inputs.videos[:2]})


def _beside_ffmpeg(inputs: Inputs, *options: str) -> None:
    heading("1080p", f"`{' '.join(['abos index', *options])}`", "FFmpeg's decoding", "times as fast", PACE)
    for what, name, pieces in (
        ("Ten minutes, mostly empty", "quiet.mp4", QUIET_PIECES),
        ("Two minutes, busy", "busy.mp4", BUSY_PIECES),
    ):
        path, times = inputs.recordings / name, 1 if not options else 2
        before = [_index(inputs, path, *options) for _ in range(times - 1)]
        theirs = cost("ffmpeg", "-v", "error", "-i", path, "-f", "null", "-")
        ours = median([*before, _index(inputs, path, *options)])
        keeping_pace = 1000 * (1 if BY_CPU else cores()) * ours.seconds / (pieces * PIECE)
        row(what, ours, f"{theirs.seconds:.3g} s", theirs.seconds / ours.seconds, round(keeping_pace))


def skim(inputs: Inputs) -> None:
    _beside_ffmpeg(inputs, "--skim")


def plain(inputs: Inputs) -> None:
    _beside_ffmpeg(inputs)


def first_search(inputs: Inputs) -> None:
    heading("`abos search` in the gallery's store", "the first", "the same again")
    command, firsts = [*ABOS, "search", inputs.query, "--store"], []
    for _ in range(3):
        firsts.append(cost(*command, store := shutil.copytree(inputs.seed, inputs.scratch("copy"))))
    row("With a picture", median(firsts), *in_turns([*command, store], times=3))


def start_up(_: Inputs) -> None:
    heading("start-up", "abos", "baseline", "ratio")
    for what, ours, theirs in (
        ("`abos --help`, against `import typer`", [*ABOS, "--help"], "import typer"),
        ("`import abos; abos.Case`, against Python alone", [sys.executable, "-c", "import abos; abos.Case"], "pass"),
    ):
        one, other = in_turns(ours, [sys.executable, "-c", theirs])
        row(what, one, other, one.seconds / other.seconds)


def many_files(inputs: Inputs) -> Path:
    """Small, different pictures, in folders of a thousand, and a store that has indexed each in earnest."""

    def make(folder: Path) -> None:
        Image.open(inputs.query).resize((16, 16)).save(small := folder / "small.jpg")
        content = small.read_bytes()
        for number in range(UNCHANGED):
            (parent := folder / "tree" / f"{number // 1000:03}").mkdir(parents=True, exist_ok=True)
            (parent / f"{number:06}.jpg").write_bytes(content + str(number).encode())
        output(*ABOS, "index", folder / "tree", "--store", folder / "store")

    return inputs.kept("many-files", make, SCHEMA)


def unchanged(inputs: Inputs) -> None:
    folder = many_files(inputs)
    find = "find", folder / "tree", "-type", "f", "-printf", r"%s %T@\n"
    ours, theirs = in_turns([*ABOS, "index", folder / "tree", "--store", folder / "store"], find)
    heading("nothing new", "`abos index`", "`find`", "ratio")
    row(f"{UNCHANGED:,} files", ours, theirs, ours.seconds / theirs.seconds)
