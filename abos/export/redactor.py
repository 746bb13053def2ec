"""Redaction of a run of frames: a pass that finds everyone, the frames themselves, and a check of the result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

import numpy as np

from abos.export.appearance import Appearance
from abos.export.background import Background, Sample, cells_of
from abos.export.bystanders import CARRIED, RecallDetector, carried, not_among, split_stacked
from abos.export.hidden_regions import boxes_at, regions_of
from abos.export.interpolation import FrameKey, TrackedFrame, key_of
from abos.export.occlusion import is_covered, stored_occluded_heads, with_occluded_heads, without_double_heads
from abos.export.ownership import KNOWN, head_of, second_head
from abos.export.redaction import Figure, FramePeople, Mask, PackedLevels, as_boxes, boxes_mask, outlined, redacted
from abos.export.sequence import opened_part
from abos.export.subject import SubjectFinder
from abos.media import Frame, FrameRef, open_video
from abos.store import Detection, File, Reader, Sightings
from abos_models.boxes import area, intersection, iou
from abos_models.encoder import Encoder
from abos_models.outlines.segmenter import Segmenter, window_of
from abos_models.pictures import Floats, Pixels

AROUND, SAMPLES = 120, 24  # the background is made of this many frames, from so many seconds before and after
CLOSELY = 11  # one in so many of them is searched closely
FOLLOWED = 1.0  # seconds for which the subject is followed beyond their sighting
# Paint can look like a person, so the check counts a box only if this share of it is sharp, or of its head.
SHOWING, HEAD_SHOWING = 0.2, 0.4

LOST = "the person was not seen for sure, so nobody is shown"
STILL_FOUND = "the detector still finds someone else in the result"


def _showing(sharp: Mask, boxes: Floats, least: float) -> Floats:
    counts = np.array([np.count_nonzero(sharp[window_of(box, sharp.shape)]) for box in boxes])
    return boxes[counts >= least * area(boxes)]


def _sampled_frames(file: File, refs: dict[int, FrameRef]) -> Iterator[Frame]:
    with opened_part(file) as source:
        video = open_video(source, file.path)
        if any(ref.pts is None for ref in refs.values()):
            yield from video.find(refs)
        else:  # `run` can also seek a frame without a checksum
            yield from (frame for n, ref in refs.items() if (frame := next(video.run({n: ref}, (n, 0)), None)))


class Networks:
    """What redaction runs. One set serves a whole export."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.detector, self.segmenter = encoder, RecallDetector(encoder), Segmenter()


class Redactor:
    """Shows one detection's person. `watch` goes through the frames first, and `redacted` then gives any of them."""

    def __init__(self, networks: Networks, reader: Reader, found: Detection) -> None:
        self.networks, self.reader, self.found, self.detector = networks, reader, found, networks.detector
        self.finder = SubjectFinder(networks.encoder, networks.segmenter, Appearance.of(reader, found))
        self.regions = regions_of(reader.store, found)
        self.background: Background | None = None
        self.seen: dict[FrameKey, FramePeople] = {}
        self.sharp: dict[FrameKey, PackedLevels] = {}  # which pixels of each redacted frame were left sharp
        self._regions_in = cache(partial(regions_of, reader.store))

    def afresh(self) -> "Redactor":
        """One for the same person that has watched nothing."""
        return Redactor(self.networks, self.reader, self.found)

    def learn_background(self, spans: Sequence[tuple[File, int, int]], on_frame: Callable[[], object]) -> None:
        """From the frames around some spans of frame numbers, as far as their videos go."""
        refs, samples, stored = dict[tuple[File, int], FrameRef](), list[Sample](), Sightings(self.reader.store)
        for file, first, last in spans:
            around = self.reader.examined(file.content or 0, first, last, round(AROUND * (file.fps or 1)))
            refs |= {(file, number): ref for number, ref in around.items()}
        keys, picks = list(refs), np.unique(np.linspace(0, len(refs) - 1, SAMPLES if refs else 0).round().astype(int))
        for file, group in groupby((keys[pick] for pick in picks), lambda key: key[0]):
            for frame in _sampled_frames(file, {number: refs[file, number] for _, number in group}):
                pixels, number = frame.pixels, frame.number or 0
                people = self.detector.detect(pixels).boxes, stored.detections(file.content or 0, number, number).boxes
                objects = as_boxes() if len(samples) % 2 else self.detector.vehicles_and_screens(pixels)
                faint = as_boxes() if len(samples) % CLOSELY else self.detector.faint(pixels)
                samples.append(Sample(pixels.shape, cells_of(pixels), np.vstack(people), objects, faint))
                on_frame()
        self.background = Background(samples) if samples else None

    def _look(self, shown: TrackedFrame, expected: Floats, earlier: Floats) -> Floats:
        """Find everyone in a frame. Returns the bystanders of whom the detector is sure."""
        pixels, stored, present = (
            shown.frame.pixels,
            as_boxes(shown.others),
            shown.within and shown.expected is not None,
        )
        detected = self.detector.detect(pixels)
        for own in expected[-1:]:
            detected, stored = detected.split(own, earlier), split_stacked(stored, own, earlier, both=False)[0]
        seen = self.finder.find(pixels, detected, expected, present, earlier)
        if self.background:
            self.background.exclude(pixels, detected.boxes)
        tallest = float((detected.boxes[:, 3] - detected.boxes[:, 1]).max(initial=0))
        missed, regions = not_among(stored, seen.bystanders), self._regions_in(shown.file)
        # Someone who is tracked but undetected may be just behind the subject, with their head in the same outline.
        heads, hidden = as_boxes(map(head_of, missed)), boxes_at(regions, shown.key[1], pixels.shape)
        if not seen.subject and (shown.between is None or not is_covered(shown.between, seen.bystanders, pixels.shape)):
            seen = replace(seen, doubt=LOST)
        self.seen[shown.key] = replace(seen, tallest=tallest, missed=missed, hidden=hidden, heads=heads)
        sure = detected.boxes[detected.sure]
        return sure[(sure[:, None] == seen.bystanders).all(2).any(1)]

    def watch_still(self, view: Detection, pixels: Pixels) -> None:
        """For one of the sighting's views on its own."""
        (box,), stored = as_boxes([view.box]), as_boxes(x.box for x in self.reader.beside(view) if x.id != view.id)
        self._look(TrackedFrame(view.file, Frame(pixels, view.frame), box, list(stored), box, True), box[None], stored)
        seen, bands = self.seen[key_of(view)], stored_occluded_heads(self.reader, view)
        # One frame cannot tell whether two heads have merged, so no head shows where that may be.
        self.seen[key_of(view)] = replace(seen, hidden=np.vstack([seen.hidden, seen.heads, bands]))

    def watch(self, frames: Iterable[TrackedFrame]) -> None:
        times, last, placed, recent = list[float](), None, -np.inf, list[tuple[float, Floats]]()
        for shown in frames:
            times.append(now := shown.time)
            placed = now if shown.expected is not None or (shown.within and last) else placed
            guesses = [shown.expected, last.box if last and 0 <= now - placed <= FOLLOWED else None]
            expected, earlier = as_boxes(x for x in guesses if x is not None), as_boxes()
            recent = [(time, boxes) for time, boxes in recent if now - time <= CARRIED] or recent[-1:]
            for _, boxes in reversed(recent):
                earlier = np.vstack([earlier, not_among(boxes, earlier)])
            sure, last = self._look(shown, expected, earlier), self.seen[shown.key].subject
            # Where the subject was not told from the rest, one of the boxes may be theirs.
            recent.append((now, sure[iou(sure[:, None], expected).max(1, initial=0) < (np.inf if last else KNOWN)]))
        self._carry(times)
        people = with_occluded_heads(times, list(self.seen.values()))
        self.seen = dict(zip(self.seen, without_double_heads(times, people), strict=True))

    def _carry(self, times: list[float]) -> None:
        """Add where undetected people may be. There, the subject keeps the shape that they have when nobody may be."""
        tallest = max((seen.tallest for seen in self.seen.values()), default=0)
        unseen = carried(times, [seen.bystanders for seen in self.seen.values()])
        clear, crowded = dict[float, Figure](), dict[float, Figure]()
        for (key, seen), now, boxes in zip(self.seen.items(), times, unseen, strict=True):
            self.seen[key] = seen = replace(seen, tallest=tallest, missed=np.vstack([seen.missed, boxes]))
            if seen.subject:
                (crowded if intersection(seen.subject.box, seen.missed).any() else clear)[now] = seen.subject
        moments = np.array(list(clear))
        for now, figure in crowded.items() if clear else ():
            if abs((nearest := moments[np.abs(moments - now).argmin()]) - now) <= FOLLOWED:
                figure.keep_shape_of(clear[nearest])

    def redacted(self, key: FrameKey, pixels: Pixels) -> Pixels:
        """A frame as it is handed over, with a line around the subject."""
        seen = self.seen[key]
        scene = self.background.place_and_motion(pixels, seen.everyone) if self.background else None
        result, sharp = redacted(pixels, seen, scene)
        self.sharp[key] = PackedLevels(sharp.view(np.uint8))
        return outlined(result, seen.subject.extent) if seen.subject else result

    def doubt(self, key: FrameKey) -> str | None:
        return self.seen[key].doubt

    def check(self, key: FrameKey, result: Pixels) -> bool:
        """Run the detector on a redacted frame. Anyone else who shows is hidden from now on, and it returns False."""
        detected, seen, sharp = self.detector.detect(result), self.seen[key], self.sharp[key].levels() > 0
        scale = np.tile(np.divide(sharp.shape[::-1], result.shape[1::-1]), 2).astype(np.float32)
        detected, place, heads = replace(detected, boxes=detected.boxes * scale), sharp, as_boxes()
        if subject := seen.subject:
            detected, place = detected.others_than(subject.box), sharp & ~boxes_mask(subject.extent[None], sharp.shape)
            found = (second_head(box, subject.box) for box in detected.boxes[detected.sure])
            heads = _showing(sharp, as_boxes(head for head in found if head is not None), HEAD_SHOWING)
        in_the_place = _showing(place, detected.boxes, SHOWING)
        self.seen[key] = replace(
            seen, hidden=np.vstack([seen.hidden, heads]), missed=np.vstack([seen.missed, in_the_place])
        )
        if self.background:  # they passed for the place here, so they may in every frame
            self.background.occupy(in_the_place)
        return not (len(heads) or len(in_the_place))
