"""The parts of redaction: finding everyone, whose pixels are whose, the place, and the check of the result."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from msgspec import structs
from PIL import Image

import footage
import toys
from abos import Model
from abos.export.appearance import Appearance
from abos.export.background import Background, Sample, cells_of
from abos.export.bystanders import Detected, RecallDetector, carried
from abos.export.heads import heads_in, with_lower_heads
from abos.export.interpolation import TrackedFrame
from abos.export.occlusion import is_covered, with_occluded_heads, without_carried_heads, without_double_heads
from abos.export.ownership import ColourModel, pixels_of
from abos.export.redaction import Figure, FramePeople, as_boxes, boxes_mask, redacted
from abos.export.redactor import Redactor
from abos.export.stills import redacted_crop
from abos.media import Frame
from abos_models.boxes import intersection, iou
from abos_models.encoder import Encoder
from abos_models.outlines.segmenter import Outline, Segmenter, window_of
from abos_models.pictures import cut, resize
from conftest import EXAMPLES

NOISE = np.random.default_rng(0).integers(0, 256, (2, 240, 320, 3), np.uint8)
SUBJECT = np.array([100, 50, 140, 150], np.float32)


def figure(box, probability=1.0):
    window = window_of(box, (10_000, 10_000))
    return Figure(box, window, np.full([side.stop - side.start for side in window], probability, np.float32))


def test_a_view_has_to_be_more_like_the_subject_than_like_anyone_beside_them():
    own, rival, stranger = np.eye(3, dtype=np.float32)
    appearance = Appearance(own[None], own[None], rival[None], 0.55)
    assert appearance.fits(0.8 * own + 0.6 * rival) and appearance.fits(0.6 * own + 0.8 * stranger)
    assert appearance.is_rival(0.6 * own + 0.8 * rival) and not appearance.is_rival(0.4 * own + 0.9 * stranger)
    assert not appearance.fits(0.6 * own + 0.8 * rival) and not appearance.fits(0.5 * own + 0.87 * stranger)


@pytest.mark.parametrize(
    ("box", "confidence", "hidden"),
    [
        ([50, 15, 70, 75], 0.42, True),  # too faint to be indexed
        ([45, 20, 65, 80], 0.8, True),  # an IoU of 0.6, which indexing suppresses
        ([40, 8, 60, 68], 0.42, True),  # a head above the subject's
        ([42, 50, 58, 80], 0.42, True),  # a child in front
        ([40, 20, 60, 58], 0.42, False),  # the subject again
        ([50, 15, 70, 75], 0.3, False),
    ],
)
def test_which_boxes_are_taken_for_bystanders(toy, box, confidence, hidden):
    own = np.array([40, 20, 60, 80], np.float32)
    info = Model.load(toy[1]).encoder.info
    runtime = SimpleNamespace(
        info=structs.replace(info, inference=structs.replace(info.inference, voting_iou=1)),
        scene=lambda _: (np.array([0.9, confidence], np.float32), as_boxes([own, box])),
    )
    others = RecallDetector(Encoder(runtime)).detect(toys.scene({})).others_than(own)
    assert others.boxes.tolist() == [box] * hidden


def test_a_bystander_who_is_missed_stays_hidden_along_their_way():
    left, right, neighbour = [0, 0, 20, 60], [60, 0, 80, 60], [6, 0, 26, 60]
    found = [as_boxes({4: [left], 6: [right]}.get(number, [])) for number in range(10)]
    missed = [boxes.tolist() for boxes in carried([number / 10 for number in range(10)], found)]
    assert missed[:4] == [[], [], [left], [left]] and missed[7:] == [[right], [right], []]
    assert missed[5] == [left, right, [0, 0, 80, 60]]
    slow = carried([0, 1], [as_boxes([left, neighbour]), as_boxes([neighbour])])
    assert [boxes.tolist() for boxes in slow] == [[], [left]]


def test_a_box_around_the_subject_and_someone_in_front_is_split_and_one_of_someone_near_is_not():
    in_front, both, near = [110, 95, 150, 200], [100, 52, 150, 202], [95, 45, 160, 230]
    assert sure(both).split(SUBJECT, as_boxes([in_front])).boxes.tolist() == [[110, 97, 150, 202], [100, 52, 140, 152]]
    assert sure(SUBJECT, both, in_front).split(SUBJECT, as_boxes([in_front])).boxes.tolist() == [[*SUBJECT], in_front]
    assert sure(near).split(SUBJECT, as_boxes([near])).boxes.tolist() == [near]


def sure(*boxes):
    return Detected(as_boxes(boxes), np.ones(len(boxes)), np.ones(len(boxes), bool))


@pytest.mark.parametrize(("across", "down"), [(18, -6), (-18, -6), (14, 25), (-14, 25)])
def test_real_people_who_overlap_are_told_apart(across, down):
    pixels, boxes = footage.empty_scene().copy(), {}
    owner = np.zeros(pixels.shape[:2], int)
    cast = [(1, "navy and red jacket", 616, 400, 250), (2, "blue jacket", 680, 400 + across, 250 + down)]
    for number, person, frame, x, y in sorted(cast, key=lambda each: each[-1]):
        crop, alpha = footage.cut_out(person, frame)
        boxes[number] = np.array([x, y, x + crop.shape[1], y + len(crop)], np.float32)
        window = window_of(boxes[number], pixels.shape)
        pixels[window] = alpha * crop + (1 - alpha) * pixels[window]
        owner[window][alpha[..., 0] > 0.5] = number
    owned = pixels_of(Segmenter(), pixels, boxes[1], sure(boxes[2]))
    sharp = Figure(boxes[1], owned.window, owned.own).mask(pixels.shape, as_boxes())
    assert sharp[owner == 1].mean() > 0.6 and sharp[owner == 2].mean() < 0.03


def test_a_second_head_is_hidden_even_if_the_network_merges_two_people():
    def outline(pixels, box):
        window = window_of(box, pixels.shape)
        return Outline(window, *(np.full(pixels[window].shape[:2], x, np.float32) for x in (1, 0)), np.empty((0, 3)))

    child = [105, 90, 135, 150]
    owned = pixels_of(SimpleNamespace(outline=outline), NOISE[0], SUBJECT, sure(child))
    sharp = Figure(SUBJECT, owned.window, owned.own).mask(NOISE[0].shape, as_boxes())
    assert not sharp[90:99, 113:127].any() and sharp[50:85, 100:140].all()


def test_parts_of_an_outline_that_are_apart_and_tiny_or_beside_the_head_are_hidden():
    own, window = np.zeros((120, 60), np.float32), np.s_[40:160, 90:150]
    own[10:70, 20:40] = own[80:110, 20:40] = own[12:26, 44:54] = own[90:93, 50:53] = 1
    segmenter = SimpleNamespace(outline=lambda *_: Outline(window, own, 0 * own, np.float32([(120, 58, 0.9)])))
    shown = pixels_of(segmenter, NOISE[0], SUBJECT).own > 0
    assert shown[:, :42].sum() == 90 * 20 and not shown[:, 42:].any()


def test_a_colour_that_the_subject_never_showed_is_foreign():
    colours, pixels = ColourModel(), toys.scene({0: (20, 20), 1: (60, 20)})
    own, other = (boxes_mask(as_boxes([toys.box_at(x, 20)]), pixels.shape) for x in (20, 60))
    colours.learn(pixels, own)
    assert (colours.foreign(pixels, own | other) == other).all()


def test_nothing_of_a_bystander_reaches_the_result():
    box, second = as_boxes([[150, 55, 200, 160]]), NOISE[0].copy()
    second[55:160, 150:200] = NOISE[1, 55:160, 150:200]
    everywhere, moving = np.ones((240, 320), bool), boxes_mask(box, (240, 320))
    for seen, motion in [
        *((FramePeople(figure(SUBJECT), **{kind: box}), ~everywhere) for kind in ("bystanders", "missed", "hidden")),
        (FramePeople(figure(SUBJECT)), moving),
    ]:
        (one, sharp), (other, _) = (redacted(pixels, seen, (everywhere, motion)) for pixels in (NOISE[0], second))
        assert (one == other).all() and sharp[50:150, 100:140].all() and (one[sharp] == NOISE[0][sharp]).all()


def test_where_someone_may_have_been_missed_only_the_surest_pixels_show():
    missed = as_boxes([[120, 0, 160, 200]])
    for probability, sharp_up_to in (0.65, 120), (0.95, 140):
        sharp = redacted(NOISE[0], FramePeople(figure(SUBJECT, probability), missed=missed))[1]
        assert np.flatnonzero(sharp.any(0)).tolist() == list(range(100, sharp_up_to))


def test_real_people_whom_the_detector_missed_cannot_be_found_or_recognised_but_the_place_can():
    model, scene = Model.load(), np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg"))
    own, *others = boxes = model.detect(scene).boxes
    owned = pixels_of(Segmenter(), scene, own)
    hidden, _ = redacted(scene, FramePeople(Figure(own, owned.window, owned.own), tallest=own[3] - own[1]))
    alike = (model.embed(scene, boxes) * model.embed(hidden, boxes)).sum(1)
    assert others and alike[0] > 0.7 and alike[1:].max() < 0.45
    assert np.corrcoef(scene.mean(2).ravel(), hidden.mean(2).ravel())[0, 1] > 0.8


PLACE = cv2.resize(NOISE[0, :30, :40] // 2 + 40, (320, 240), interpolation=cv2.INTER_NEAREST)
THING, NOTHING = as_boxes([[200, 100, 230, 180]]), as_boxes()


def with_thing(pixels):
    return np.where(boxes_mask(THING, pixels.shape)[..., None], np.uint8([250, 10, 10]), pixels)


def place_in(pixels, frames, people=(), objects=()):
    """`people` and `objects` are the numbers of the frames in which the thing is detected as one."""
    boxes = [[THING if n in kind else NOTHING for kind in (people, objects)] for n in range(len(frames))]
    background = Background([Sample(x.shape, cells_of(x), *found) for x, found in zip(frames, boxes, strict=True)])
    return (scene := background.place_and_motion(pixels, NOTHING)) and scene[0]


@pytest.mark.parametrize(
    ("there", "people", "objects", "hidden"),
    [
        (0, (), (), True),  # someone undetected has just come
        (6, (), (), True),  # or was there for half of the time
        (12, (5,), (), True),  # someone who sits still, and was detected once
        (12, range(12), (), True),
        (12, (), (3,), True),  # a parked car
        (12, (), (), False),  # a pillar
    ],
)
def test_what_is_taken_for_the_place(there, people, objects, hidden):
    place = place_in(with_thing(PLACE), [with_thing(PLACE)] * there + [PLACE] * (12 - there), people, objects)
    assert place[:, :180].all() and np.unique(place[100:180, 200:230]).tolist() == [not hidden]


def test_vehicles_and_small_people_who_keep_still_in_a_real_scene_are_not_the_place():
    scene = np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg"))
    detector, person = RecallDetector(Model.load().encoder), np.array([368, 196, 395, 273], np.float32)
    scene = scene.copy()
    scene[500:520, 300:307] = resize(cut(scene, person), 20, 7)
    small, van, car = as_boxes([[300, 500, 307, 520], [660, 45, 725, 100], [742, 62, 768, 95]])
    assert not intersection(small, detector.detect(scene).boxes).any()
    samples = [Sample(scene.shape, cells_of(scene), NOTHING, NOTHING, detector.faint(scene))]
    samples += [Sample(scene.shape, cells_of(scene), NOTHING, NOTHING)] * 3
    place, _ = Background(samples).place_and_motion(scene, NOTHING)
    assert place.mean() > 0.8 and not any(cut(place, box).any() for box in (small, van, car))


def test_what_is_found_in_a_mirrored_picture_is_given_in_the_picture_itself():
    scene, van = np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg")), np.float32([660, 45, 725, 100])
    boxes = RecallDetector(Model.load().encoder).for_one_picture().faint(scene, mirrored=True)
    assert iou(van, boxes).max() > 0.6


def test_the_place_shows_again_once_someone_has_passed_and_after_a_change_of_exposure():
    assert place_in((PLACE * 1.3).astype(np.uint8), [with_thing(PLACE)] * 5 + [PLACE] * 7, people=range(5)).all()


def test_with_a_camera_that_moves_nothing_is_the_place():
    pan = [np.roll(PLACE, 5 * n, 1) for n in range(12)]
    assert place_in(pan[3], pan) is None and place_in(pan[1], [PLACE] * 12) is None


def test_a_head_that_swells_to_two_beside_a_neighbour_is_hidden():
    def with_head(width):
        own = np.ones((100, 40), np.float32)
        own[:15, width:] = 0
        return Figure(SUBJECT, window_of(SUBJECT, NOISE[0].shape), own)

    for neighbours, hidden in (as_boxes([[130, 50, 170, 145]]), [5, 6]), (as_boxes(), []):
        frames = [FramePeople(with_head(24 if n in (5, 6) else 12), neighbours[: int(n == 0)]) for n in range(10)]
        frames = without_double_heads(np.arange(10) / 10, frames)
        assert [n for n, seen in enumerate(frames) if not redacted(NOISE[0], seen)[1][50:65].any()] == hidden


def outline_with(*heads, window=np.s_[40:160, 90:150]):
    own = np.ones([side.stop - side.start for side in window], np.float32)
    own[:, 45:] = 0  # from x = 135
    return Outline(window, own, 0 * own, np.array(heads, np.float32).reshape(-1, 3))


@pytest.mark.parametrize(
    ("others", "doubled"),
    [
        ([], False),
        ([(122, 59, 0.6)], False),  # the same head
        ([(130, 56, 0.3)], True),  # a second one in the outline
        ([(137, 54, 0.3)], False),  # one behind, which the outline leaves out
        ([(137, 64, 0.3)], True),  # one in front, whose box this may really be
    ],
)
def test_which_head_is_the_subjects(others, doubled):
    heads = heads_in(outline := outline_with((120, 58, 0.9), *others), SUBJECT)
    foreign = heads.foreign(outline.window)
    assert heads.doubled == doubled == (heads.own is None) == foreign[58 - 40, 120 - 90]
    assert all(foreign[y - 40, x - 90] for x, y, _ in others if x > 125) and not foreign[50:].any()


def test_where_someone_may_be_behind_only_the_middle_of_one_head_shows_and_none_near_two():
    def seen(*heads):
        outline = outline_with(*heads)
        subject = Figure(SUBJECT, outline.window, outline.own, heads_in(outline, SUBJECT))
        return FramePeople(subject, as_boxes([BEHIND]), heads=as_boxes([(90, 40, 150, 72)]))

    frames = [seen((120, 58, 0.9), *[(108, 58, 0.5)] * (n == 0)) for n in range(12)]
    sharp = [redacted(NOISE[0], each)[1] for each in without_double_heads(np.arange(12) / 10, frames)]
    assert [n for n, each in enumerate(sharp) if each[58, 120]] == [9, 10, 11]
    assert not any(each[58, 108] for each in sharp) and all(each[80:150, 100:135].all() for each in sharp)


@pytest.mark.parametrize(("across", "up"), [(-12, 4), (-9, 8), (-6, 8), (6, 4), (9, 8)])
def test_the_head_of_a_real_person_without_a_box_is_not_shown_with_the_subjects(across, up):
    pixels, heads = footage.empty_scene().copy(), []
    for person, frame, x, y in ("blue jacket", 680, 405 + across, 250 - up), ("navy and red jacket", 616, 400, 250):
        crop, alpha = footage.cut_out(person, frame)
        window = window_of(box := np.array([x, y, x + crop.shape[1], y + len(crop)], np.float32), pixels.shape)
        pixels[window], body = alpha * crop + (1 - alpha) * pixels[window], np.zeros(pixels.shape[:2], bool)
        body[window] = alpha[..., 0] > 0.5
        heads = [*(head & ~body for head in heads), body & (np.arange(len(body)) < y + 0.15 * len(crop))[:, None]]
    owned = pixels_of(Segmenter(), pixels, box := box + np.float32([min(across + 5, 0), -up, max(across - 5, 0), 0]))
    sharp = Figure(box, owned.window, owned.own, owned.heads).mask(pixels.shape, as_boxes())
    assert heads[0].sum() > 60 and sharp[heads[0]].mean() < 0.2 and sharp[body].mean() > 0.7


@pytest.mark.parametrize(
    ("peak", "carried", "unsure"),
    [
        (lambda top: (115, 95, 0.6), [[115, 95]], False),
        (lambda top: (115, top + 8, 0.6), [], True),  # a shoulder, whose peak moves with the box
        (lambda top: (121, 70, 0.6), [], False),  # their own chin
        (lambda top: (140, 95, 0.6), [], False),  # outside their outline
        (lambda top: (115, 95, 0.3), [], False),
    ],
)
def test_a_head_on_the_subjects_body_is_one_that_stays_where_it_is(peak, carried, unsure):
    outline = outline_with((120, 58, 0.9))
    segmenter = SimpleNamespace(outline=lambda _, box: outline_with(peak(box[1])))
    heads = with_lower_heads(heads_in(outline, SUBJECT), segmenter, NOISE[0], SUBJECT, outline)
    assert (heads.carried.tolist(), heads.unsure) == (carried, unsure)


@pytest.mark.parametrize(("found", "step", "hidden"), [((4, 6), 0.1, [3, 4, 5, 6, 7]), ((4,), 0.1, []), ((4,), 1, [4])])
def test_a_carried_head_stays_hidden_in_the_frames_between_those_in_which_it_is_found(found, step, hidden):
    outline = outline_with((120, 58, 0.9))
    heads = (replace(heads_in(outline, SUBJECT), carried=np.float32([(115, 95)])[: n in found]) for n in range(12))
    frames = [FramePeople(Figure(SUBJECT, outline.window, outline.own, each)) for each in heads]
    sharp = [redacted(NOISE[0], each)[1] for each in without_carried_heads(np.arange(12) * step, frames)]
    assert [n for n, each in enumerate(sharp) if not each[95, 115]] == hidden and all(x[58, 120] for x in sharp)


def test_the_real_head_of_someone_small_in_front_of_the_subject_is_hidden_in_a_crop():
    (adult, alpha), (child, mask) = footage.cut_out("black coat", 616), footage.cut_out("grey jacket", 360)
    crop = (alpha * adult + (1 - alpha) * 190).astype(np.uint8)
    alone = redacted_crop(segmenter := Segmenter(), crop.copy())[1]
    child, mask = child[:62, 6:-6][:, : crop.shape[1]], mask[:62, 6:-6][:, : crop.shape[1]]
    window = np.s_[34:, : child.shape[1]]
    crop[window], head = mask * child + (1 - mask) * crop[window], np.zeros(alone.shape, bool)
    head[34:48, : child.shape[1]] = mask[:14, :, 0] > 0.5
    assert head.sum() > 60 and alone[head].mean() > 0.8 and redacted_crop(segmenter, crop)[1][head].mean() < 0.1


def test_someone_too_small_for_the_whole_picture_is_found_beside_the_subject_of_a_photograph():
    scene, detector = (
        np.asarray(Image.open(EXAMPLES / "gallery/frame-488.jpg")).copy(),
        RecallDetector(Model.load().encoder),
    )
    person, small = np.float32([368, 196, 395, 273]), np.float32([396, 236, 404, 258])
    scene[236:258, 396:404] = resize(cut(scene, person), 22, 8)
    known = detector.detect(scene)
    closer = detector.close_to(scene, person, known)
    assert iou(small, known.boxes).max() < 0.2 and iou(small, closer.boxes[closer.sure]).max() > 0.3


def test_only_someone_nearer_the_camera_can_cover_the_subject():
    boxes = [95, 45, 160, 230], [130, 45, 190, 230], [95, 40, 145, 145]
    assert [is_covered(SUBJECT, as_boxes([box]), NOISE[0].shape) for box in boxes] == [True, False, False]


BEHIND = [92, 48, 118, 125]  # mostly within the subject's box, with the head at the level of theirs


def frames_without_a_head(bystanders):
    """Watch 5 s in which the subject's outline fills their box. `bystanders` has the other boxes, by frame number."""
    redactor = Redactor.__new__(Redactor)
    people = (FramePeople(figure(SUBJECT), as_boxes(bystanders.get(n, []))) for n in range(50))
    redactor.finder = SimpleNamespace(find=lambda *_, **__: next(people))
    redactor.detector = SimpleNamespace(detect=lambda _: sure(SUBJECT))
    redactor.seen, redactor.sharp, redactor._regions_in, redactor.background = {}, {}, lambda _: [], None
    file = SimpleNamespace(content=1)
    frames = [TrackedFrame(file, Frame(NOISE[0], n, n / 10), SUBJECT, [], SUBJECT, True) for n in range(50)]
    redactor.watch(frames, redactor.detect(frames))
    sharp = [redacted(NOISE[0], seen)[1] for seen in redactor.seen.values()]
    assert all(each[70:150, 100:140].all() for each in sharp)
    return [n for n, each in enumerate(sharp) if not each[50:64].any()]


@pytest.mark.parametrize(
    ("box", "detected", "hidden"),
    [
        (BEHIND, range(5), range(5, 25)),  # they go behind the subject
        (BEHIND, range(15, 50), range(15)),  # they were there from the start, and step out
        (BEHIND, [*range(10), *range(20, 50)], range(10, 20)),  # they come out again
        (BEHIND, range(50), []),  # with a box, they have an outline of their own
        ([60, 48, 86, 125], range(5), []),  # they were not at the subject
    ],
)
def test_the_head_of_someone_who_is_behind_the_subject_without_a_box_is_hidden(box, detected, hidden):
    assert frames_without_a_head({n: [box] for n in detected}) == list(hidden)


def test_a_box_that_flickers_hides_a_head_only_briefly():
    assert {18, 19, 21, 22} <= set(frames_without_a_head({20: [BEHIND]})) <= set(range(17, 24))


def test_someone_behind_the_subject_may_keep_still_or_move_with_them():
    frames = [FramePeople(figure(SUBJECT), as_boxes([BEHIND]))] * 5 + [FramePeople(figure(SUBJECT + 30))]
    ((left, top, right, bottom),) = with_occluded_heads([n / 10 for n in range(6)], frames)[-1].heads
    assert (left, right) == (130, 170) and top < 48 and bottom > 30 + 63


def test_the_box_of_a_subject_who_is_not_recognised_is_not_of_someone_behind_them():
    shown, unknown = [FramePeople(figure(SUBJECT))] * 5, [FramePeople(None, SUBJECT[None])] * 5
    assert not any(len(x.heads) for x in with_occluded_heads([n / 10 for n in range(15)], shown + unknown + shown))
