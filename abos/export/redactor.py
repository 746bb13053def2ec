"""Redaction of a run of frames: a pass that finds everyone, the frames themselves, and a check of the result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, groupby

import numpy as np

from abos.export.appearance import Appearance
from abos.export.background import Background, Sample, cells_of
from abos.export.background_frames import frames_near
from abos.export.bystanders import CARRIED, Detected, RecallDetector, carried, not_among, split_stacked
from abos.export.hidden_regions import boxes_at, regions_of
from abos.export.interpolation import FrameKey, TrackedFrame, key_of
from abos.export.occlusion import (
    is_covered,
    stored_neighbours,
    stored_occluded_heads,
    with_occluded_heads,
    within,
    without_carried_heads,
    without_double_heads,
)
from abos.export.ownership import KNOWN, head_of, second_head
from abos.export.prefetch import prefetched
from abos.export.redaction import (
    NOBODY,
    Figure,
    FramePeople,
    Mask,
    PackedMask,
    as_boxes,
    boxes_mask,
    outlined,
    redacted,
)
from abos.export.subject import SubjectFinder
from abos.export.tracklets import Hint, Step, hints_for
from abos.media import Frame, FrameRef
from abos.model import indexing_runtime
from abos.store import Detection, File, Reader, Sightings, Store
from abos_models.boxes import area, intersection, iou
from abos_models.encoder import Encoder
from abos_models.outlines.segmenter import Segmenter, window_of
from abos_models.pictures import Floats, Pixels

AROUND, SAMPLES = 120, 24  # the background is made of this many frames, from so many seconds before and after
CLOSELY = 11  # one in so many of them is searched closely
FOLLOWED = 1.0  # seconds for which the subject is followed beyond their sighting
# Paint can look like a person, so the check counts a box only if this share of it is sharp, or of its head.
SHOWING, HEAD_SHOWING = 0.2, 0.4
WHOLLY = 0.8  # a box with this share sharp is not an effect of the paint

LOST = "the person was not seen for sure, so nobody is shown"
MAY_CARRY = "something on the person may be the head of someone else, such as a child, and it shows"
STILL_FOUND = "the detector still finds someone else in the result"


def _showing(sharp: Mask, boxes: Floats, least: float) -> Floats:
    counts = np.array([np.count_nonzero(sharp[window_of(box, sharp.shape)]) for box in boxes])
    return boxes[counts >= least * area(boxes)]


@dataclass(frozen=True)
class Networks:
    """What redaction runs. One set serves a whole export."""

    encoder: Encoder
    detector: RecallDetector
    segmenter: Segmenter

    @classmethod
    def of(cls, store: Store, encoder: Encoder) -> "Networks":
        """The detector runs as it does for indexing on a CPU, with one thread for each frame."""
        load, _ = indexing_runtime(store, None, "cpu", float32=False)
        return cls(encoder, RecallDetector(Encoder(load())), Segmenter())

    def sample(self, pixels: Pixels, stored: Floats, index: int) -> Sample:
        """One of the frames for a background, with whatever in it must not pass for the place."""
        detector, (round_, rest) = self.detector.for_one_picture(), divmod(index, CLOSELY)
        people, faint = np.vstack([detector.detect(pixels).boxes, stored]), [detector.faint_objects(pixels)]
        if not rest:
            faint.append(detector.faint(pixels, mirrored=round_ % 2 == 1))
        return Sample(pixels.shape, cells_of(pixels), people, detector.vehicles_and_screens(pixels), np.vstack(faint))


class Redactor:
    """Shows one detection's person. `detect` and `watch` go through the frames, and `redacted` then gives any."""

    def __init__(self, networks: Networks, reader: Reader, found: Detection) -> None:
        self.networks, self.reader, self.found, self.detector = networks, reader, found, networks.detector
        self.finder = SubjectFinder(networks.encoder, networks.segmenter, Appearance.of(reader, found))
        self.regions = regions_of(reader.store, found)
        self.background: Background | None = None
        self.seen: dict[FrameKey, FramePeople] = {}
        self.sharp: dict[FrameKey, PackedMask] = {}  # which pixels of each redacted frame were left sharp
        self._regions_in = cache(partial(regions_of, reader.store))

    def afresh(self) -> "Redactor":
        """One for the same person that has watched nothing."""
        return Redactor(self.networks, self.reader, self.found)

    def learn_background(self, spans: Sequence[tuple[File, int, int]], on_frame: Callable[[], object]) -> None:
        """From the frames around some spans of frame numbers, as far as their videos go."""
        refs, stored = dict[tuple[File, int], FrameRef](), Sightings(self.reader.store)
        for file, first, last in spans:
            around = self.reader.examined(file.content or 0, first, last, round(AROUND * (file.fps or 1)))
            refs |= {(file, number): ref for number, ref in around.items()}
        keys, picks = list(refs), np.unique(np.linspace(0, len(refs) - 1, SAMPLES if refs else 0).round().astype(int))

        def frames() -> Iterator[tuple[Pixels, Floats]]:
            for (file, track), group in groupby((keys[n] for n in picks), lambda key: (key[0], refs[key].track)):
                own = {number: ref for (of, number), ref in refs.items() if of == file and ref.track == track}
                for frame in frames_near(file, own, [number for _, number in group]):
                    on_frame()
                    yield frame.pixels, stored.detections(file.content or 0, frame.number or 0, frame.number or 0).boxes

        samples = [sample for _, sample in prefetched(lambda x: self.networks.sample(*x[1], x[0]), enumerate(frames()))]
        self.background = Background(samples) if samples else None

    def detect(self, frames: Iterable[TrackedFrame]) -> list[Step]:
        """Find everyone in each frame. Someone who is part of the background is then hidden in all of them."""

        def in_frame(shown: TrackedFrame) -> tuple[Detected, Floats]:
            pixels, background = shown.frame.pixels, self.background
            detected = self.detector.detect(pixels)
            return detected, background.part_of_it(pixels, detected.boxes) if background else NOBODY

        steps = []
        for shown, (detected, still) in prefetched(in_frame, frames):
            steps.append(Step(shown.time, detected, shown.box if shown.viewed else None))
            if self.background:
                self.background.occupy(still)
        return steps

    def _look(self, shown: TrackedFrame, detected: Detected, expected: Floats, earlier: Floats, hint: Hint) -> Floats:
        """Tell the subject from the rest in a frame. Returns the bystanders of whom the detector is sure."""
        pixels, stored = shown.frame.pixels, as_boxes(shown.others)
        for own in expected[-1:]:
            detected, stored = detected.split(own, earlier), split_stacked(stored, own, earlier, both=False)[0]
        seen = self.finder.find(pixels, detected, expected, shown.within and shown.expected is not None, earlier, hint)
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
        (box,), stored = as_boxes([view.box]), stored_neighbours(self.reader, view)
        (step,) = self.detect([shown := TrackedFrame(view.file, Frame(pixels, view.frame), box, [*stored], box, True)])
        self._look(shown, self.detector.close_to(pixels, box, step.detected), box[None], stored, Hint())
        (seen,), bands = without_carried_heads([0], [self.seen[key_of(view)]]), stored_occluded_heads(self.reader, view)
        # One frame cannot tell whether two heads have merged, so no head shows where that may be.
        doubt = seen.doubt or (MAY_CARRY if seen.subject and seen.subject.heads and seen.subject.heads.unsure else None)
        self.seen[key_of(view)] = replace(seen, hidden=np.vstack([seen.hidden, seen.heads, bands]), doubt=doubt)

    def watch(self, frames: Iterable[TrackedFrame], steps: Sequence[Step]) -> None:
        """Follow the subject through the frames. `steps` is what `detect` found in the same ones."""
        last, placed, recent = None, -np.inf, list[tuple[float, Floats]]()
        for shown, step, hint in zip(frames, steps, hints_for(steps), strict=True):
            now, known = step.time, shown.expected is not None or hint.own is not None
            placed = now if known or (shown.within and last) else placed
            line = shown.between if shown.expected is None else shown.expected
            guesses = [line, hint.own, last.box if last and 0 <= now - placed <= FOLLOWED else None]
            expected, earlier = as_boxes(x for x in guesses if x is not None), as_boxes()
            recent = [(time, boxes) for time, boxes in recent if now - time <= CARRIED] or recent[-1:]
            for _, boxes in reversed(recent):
                earlier = np.vstack([earlier, not_among(boxes, earlier)])
            sure, last = self._look(shown, step.detected, expected, earlier, hint), self.seen[shown.key].subject
            # Where the subject was not told from the rest, one of the boxes may be theirs.
            recent.append((now, sure[iou(sure[:, None], expected).max(1, initial=0) < (np.inf if last else KNOWN)]))
        self._carry(times := list(accumulate((step.time for step in steps), max)))
        people = [*without_carried_heads(times, with_occluded_heads(times, list(self.seen.values())))]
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
        moments = np.array(sorted(clear))
        for now, figure in crowded.items():
            if len(near := moments[within(moments, now, FOLLOWED)]):
                figure.keep_shape_of(clear[near[np.abs(near - now).argmin()]])

    def redacted(self, key: FrameKey, pixels: Pixels) -> Pixels:
        """A frame as it is handed over, with a line around the subject."""
        seen = self.seen[key]
        scene = self.background.place_and_motion(pixels, seen.everyone) if self.background else None
        result, sharp = redacted(pixels, seen, scene)
        self.sharp[key] = PackedMask(sharp)
        return outlined(result, seen.subject.extent) if seen.subject else result

    @property
    def occupied(self) -> int:
        """How much of the place is hidden in every frame. The check can raise it."""
        return int(self.background.occupied.sum()) if self.background else 0

    def doubt(self, key: FrameKey) -> str | None:
        return self.seen[key].doubt

    def failing(self, results: Iterable[tuple[FrameKey, Pixels]]) -> set[FrameKey]:
        """Run the detector on redacted frames. Returns those in which someone else shows, who is hidden from now on."""
        checked = prefetched(lambda pair: self.detector.detect(pair[1]), results)
        return {key for (key, result), detected in checked if not self._passes(key, result, detected)}

    def _passes(self, key: FrameKey, result: Pixels, detected: Detected) -> bool:
        seen, sharp = self.seen[key], self.sharp[key].mask()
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
            self.background.occupy(_showing(place, in_the_place, WHOLLY))
        return not (len(heads) or len(in_the_place))
