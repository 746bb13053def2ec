"""Seeded properties of suppression, looks and training patches."""

import numpy as np
import pytest

from abos_models.boxes import iou, suppress
from abos_models.datasets.records import Person
from abos_models.looks import TILE, looks
from abos_models.settings import InferenceSettings
from abos_models.training.patches import make_patch
from abos_models.training.recipe import SceneSettings
from abos_models.training.whole_scenes import make_whole_scene


@pytest.mark.parametrize("seed", range(5))
def test_suppression_keeps_boxes_apart_and_drops_only_covered_ones(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (150, 2))
    boxes, scores = np.hstack([corners, corners + rng.uniform(10, 50, (150, 2))]).astype(np.float32), rng.random(150)
    kept, voted, confidences = suppress(boxes, scores, InferenceSettings(min_confidence=0, nms_iou=0.4))
    np.testing.assert_allclose(confidences, scores[kept], rtol=1e-6)
    np.testing.assert_allclose(voted, boxes[kept], rtol=1e-6)
    overlaps = iou(boxes[:, None], boxes[kept]) > 0.4
    assert (overlaps[kept] == np.eye(len(kept))).all()
    assert (overlaps & (scores[kept] >= scores[:, None])).any(1).all()


def test_voting_averages_close_guesses():
    boxes = np.array([[0, 0, 10, 100], [0, 5, 10, 105], [0, 40, 10, 140]], np.float32)
    kept, voted, _ = suppress(boxes, np.array([0.8, 0.4, 0.39]), InferenceSettings(nms_iou=0.3, voting_iou=0.6))
    assert kept.tolist() == [0]
    np.testing.assert_allclose(voted, [[0, 1, 10, 101]])


def test_a_lone_guess_needs_witnesses_and_a_neighbour_only_loses_confidence():
    person, neighbour, lone = [0, 0, 30, 100], [10, 0, 40, 100], [200, 0, 230, 100]  # the first two overlap by half
    boxes, scores = (
        np.array([person] * 3 + [neighbour] * 2 + [lone], np.float32),
        np.array([0.8, 0.9, 0.3, 0.7, 0.7, 0.7]),
    )
    settings = InferenceSettings(min_confidence=0.4, nms_iou=0.6, voting_iou=0.6, softness=0.7, witnesses=2)
    kept, _, confidences = suppress(boxes, scores, settings)
    assert kept.tolist() == [1, 3]
    assert confidences == pytest.approx([0.85, 0.7 * np.exp(-0.25 / 0.7)])


@pytest.mark.parametrize("size", [(1, 1), (3, 5000), (576, 768), (2160, 3840), (4000, 3000)])
def test_everyone_is_answered_for_by_a_look_that_holds_them_whole(size):
    rng = np.random.default_rng(0)
    heights = np.exp(rng.uniform(0, np.log(size[0]), 400))
    sides = np.stack([np.minimum(heights * 0.4, size[1]), heights], 1)
    corners = rng.uniform(0, 1, (400, 2)) * (size[::-1] - sides)
    boxes, answered = np.hstack([corners, corners + sides]), np.zeros(400, bool)
    for look in looks(np.zeros((*size, 3), np.uint8), InferenceSettings((960, 960), (0.5, 1), tallest=240)):
        assert max(look.pixels.shape) <= TILE
        seen = boxes * np.tile(look.scale, 2) - np.tile(look.corner, 2)
        np.testing.assert_allclose(look.to_picture(seen), boxes, atol=0.01)
        whole = (seen[:, :2] > -1).all(1) & (seen[:, 2:] < np.add(look.pixels.shape[1::-1], 1)).all(1)
        answered |= look.answers_for(seen) & whole
    assert answered.all()


@pytest.mark.parametrize("seed", range(30))
def test_a_box_stays_on_its_person_through_augmentation(seed):
    rng = np.random.default_rng(seed)
    picture = np.zeros((*rng.integers(120, 500, 2), 3), np.uint8)
    picture[30:110, 20:60, 0] = 255
    people = (Person((20, 30, 60, 110), "someone"),)
    for patch in (
        make_patch(picture, people, [], SceneSettings(), rng),
        make_whole_scene(picture, people, (100, 400), rng),
    ):
        rows, columns = np.nonzero(patch.pixels[..., 0].astype(int) - patch.pixels[..., 1] > 70)
        for person in (person for person in patch.people if not person.ignored):
            assert person.identity == "someone"
            np.testing.assert_allclose(
                person.box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=3
            )
