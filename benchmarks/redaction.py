"""How much of the subject a clip shows, and how much of everyone else, on EPFL's Terrace.

usage: python benchmarks/redaction.py TERRACE WORK

TERRACE has gallery/c0.mp4, gallery/c1.mp4, and truth.json with the people's boxes once a second. The outlines to judge
by are model-labelled: SAM draws them from those boxes, and they are kept in WORK. It needs the `benchmark` extra.
"""

import json
import sys
import time
from collections import Counter
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from abos import Case
from abos.export.clips import write_clip
from abos.export.redactor import Networks, Redactor
from abos.model import StoredModel
from abos.store import Reader, open_store
from abos_models.boxes import iou

# Each part's folder, which begins with its camera, and its seconds. Most thresholds were chosen on the first set.
SETS = {
    "first": {"c0": range(40, 58), "c1": range(70, 88)},
    "second": {"c0-80": range(80, 98), "c1-20": range(20, 38)},
}
SOURCE_RATE, RATE = 25, 10
TILE, PLACES = (426, 341), [(x, y) for y in (0, 341, 682) for x in (0, 512)]  # six frames in each pass of SAM
HEAD, SHARP_HEAD = 0.2, 0.25  # of a box's height; and the share of a head that counts as showing it
SMALLEST_HEAD = 20  # pixels
SHORTEST = 6  # views of a sighting


def cut_part(video: Path, seconds: range, out: Path) -> list[np.ndarray]:
    """Write those seconds at `RATE`, and return the frame at each whole one."""
    wanted = {round(n * SOURCE_RATE / RATE) for n in range(seconds.start * RATE, seconds.stop * RATE)}
    with av.open(str(video)) as container:
        frames = [x.to_ndarray(format="rgb24") for n, x in enumerate(container.decode(video=0)) if n in wanted]
    with av.open(str(out), "w") as container:
        stream = container.add_stream("libx264", rate=Fraction(RATE), options={"crf": "12"}, width=360, height=288)
        for pixels in [*frames, None]:
            container.mux(stream.encode(None if pixels is None else av.VideoFrame.from_ndarray(pixels, "rgb24")))
    return frames[::RATE]


def owners_in(frames: list[np.ndarray], people: list[list[dict]]) -> np.ndarray:
    """For each pixel of each frame, the id of the person that it shows, or -1. Whoever stands lower is in front."""
    import torch
    from transformers import SamModel

    sam, owners = SamModel.from_pretrained("facebook/sam-vit-base").eval(), np.full((len(frames), 288, 360), -1)
    sam.vision_encoder.bfloat16()
    for start in range(0, len(frames), len(PLACES)):
        mosaic = np.zeros((1024, 1024, 3), np.float32)
        for pixels, (x, y) in zip(frames[start:], PLACES, strict=False):
            mosaic[y : y + TILE[1], x : x + TILE[0]] = (cv2.resize(pixels, TILE) - (123.7, 116.3, 103.5)) / 57.6
        with torch.inference_mode():
            embedding = sam.get_image_embeddings(torch.from_numpy(mosaic).permute(2, 0, 1)[None].bfloat16()).float()
            for owner, present, (x, y) in zip(owners[start:], people[start:], PLACES, strict=False):
                for person in sorted(present, key=lambda person: person["box"][3]):
                    box = np.clip(person["box"], 0, (360, 288) * 2) * TILE[0] / 360 + (x, y) * 2
                    found = sam(image_embeddings=embedding, input_boxes=torch.tensor(box).float()[None, None])
                    logits = cv2.resize(found.pred_masks[0, 0, found.iou_scores.argmax()].numpy(), (1024, 1024))
                    owner[cv2.resize(logits[y : y + TILE[1], x : x + TILE[0]], (360, 288)) > 0] = person["id"]
    return owners


def count_frame(sharp: np.ndarray, owner: np.ndarray, present: list[dict], subject: int, within: bool) -> Counter:
    """`within` says that the frame is in the sighting, and not in the lead around it."""
    own, others, heads = (owner == subject) & within, (owner >= 0) & (owner != subject), []
    own_head = np.zeros_like(own)
    for person in present:
        _, top, _, bottom = person["box"]
        head = np.s_[: max(0, round(top + HEAD * (bottom - top)))]
        if person["id"] == subject:
            own_head[head] = own[head]
            continue
        shown = sharp[head][owner[head] == person["id"]]
        heads.append(shown.size >= SMALLEST_HEAD and shown.mean() > SHARP_HEAD)
    pixels = {"own": own, "own sharp": own & sharp, "others": others, "others sharp": others & sharp}
    pixels |= {"own head": own_head, "own head sharp": own_head & sharp}
    pixels |= {"place": owner < 0, "place sharp": (owner < 0) & sharp}
    return Counter({name: int(mask.sum()) for name, mask in pixels.items()}, judged=1, heads=int(any(heads)))


def measure(folder: Path, people: list[list[dict]], owners: np.ndarray) -> Counter:
    case, counts = Case(folder / "store", create=True), Counter()
    case.index(folder / "part.mp4")
    with open_store(case.folder) as store:
        reader, networks = Reader(store), Networks.of(store, StoredModel().encoder(store))
        for found in (row for row in case.sightings() if row.sighting.detections >= SHORTEST):
            views = [(np.array(x.box), people[x.frame // RATE]) for x in reader.views_of(found) if x.frame % RATE == 0]
            ids = [max(there, key=lambda x, box=box: iou(box, np.array(x["box"])))["id"] for box, there in views]
            subject, redactor, began = (
                Counter(ids).most_common(1)[0][0],
                Redactor(networks, reader, found),
                time.process_time(),
            )
            clip = write_clip(reader, found, folder / f"{found.id}.mp4", redactor, lambda _: None)
            first, last = found.sighting.first_frame, found.sighting.last_frame
            listed = sum(doubt.last_frame - doubt.first_frame + 1 for doubt in clip.doubts)
            seen = (redactor.seen[key] for key in clip.frames if first <= key[1] <= last)
            counts.update(unseen=sum(not each.subject and not each.doubt for each in seen))
            counts.update(clips=1, frames=len(clip.times), listed=listed, seconds=time.process_time() - began)
            for number in (number for number in clip.times if number % RATE == 0):
                within = first <= number <= last
                counts += (
                    judged := count_frame(
                        redactor.sharp[found.file.content, number].mask(),
                        owners[number // RATE],
                        people[number // RATE],
                        subject,
                        within,
                    )
                )
                if judged["heads"]:
                    print(f"Another head may be sharp in {folder / f'{found.id}.mp4'}, at {clip.times[number]:.1f} s")
    return counts


def prepared(terrace: Path, folder: Path, seconds: range) -> tuple[list[list[dict]], np.ndarray]:
    truth, camera = json.loads((terrace / "truth.json").read_text())["gallery"], folder.name[:2]
    people = [truth[f"{camera}.mp4#{second * SOURCE_RATE}"] for second in seconds]
    if not (folder / "owners.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        frames = cut_part(terrace / "gallery" / f"{camera}.mp4", seconds, folder / "part.mp4")
        np.save(folder / "owners.npy", owners_in(frames, people))
    return people, np.load(folder / "owners.npy")


def report(total: Counter) -> None:
    print(f"{total['clips']} clips of {total['frames']} frames, of which {total['judged']} are judged")
    print(f"Frames in which another head is sharp: {total['heads']}")
    print(f"Others' pixels hidden: {1 - total['others sharp'] / total['others']:.2%}")
    print(f"The subject's pixels sharp: {total['own sharp'] / total['own']:.1%}")
    print(f"The pixels of the subject's head sharp: {total['own head sharp'] / total['own head']:.1%}")
    print(f"The place's pixels sharp: {total['place sharp'] / total['place']:.1%}")
    print(f"Frames listed: {total['listed'] / total['frames']:.1%}")
    print(f"Frames not listed, with the subject behind someone: {total['unseen'] / total['frames']:.1%}")
    print(f"CPU time a frame: {1000 * total['seconds'] / total['frames']:.0f} ms")


def main(terrace: Path, work: Path) -> None:
    for title, parts in SETS.items():
        print(f"The {title} set")
        counts = (measure(work / name, *prepared(terrace, work / name, seconds)) for name, seconds in parts.items())
        report(sum(counts, Counter()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
