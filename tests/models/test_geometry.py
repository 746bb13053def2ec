"""Seeded properties of suppression, tiles and training patches."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from abos_models.boxes import iou, suppress, votes_needed
from abos_models.datasets.records import Person, Scene
from abos_models.pictures import cut
from abos_models.settings import InferenceSettings
from abos_models.tiling import LONGEST, tiles
from abos_models.training.crops import make_view
from abos_models.training.patches import make_patch, make_whole_scene
from abos_models.training.recipe import CropSettings, SceneSettings


def suppressed(boxes, scores, settings):
    return suppress(boxes, scores, np.full(len(boxes), settings.witnesses), settings)


def test_a_small_person_needs_fewer_votes_at_the_finest_scale_alone():
    boxes = np.array([[0, 0, 14, 40], [0, 0, 30, 90]], np.float32)
    asked = [(11, True), (11, False), (5, True)]
    needed = [votes_needed(boxes, InferenceSettings(witnesses=count), finest).tolist() for count, finest in asked]
    assert needed == [[8, 11], [11, 11], [5, 5]]


@pytest.mark.parametrize("seed", range(5))
def test_suppression_keeps_boxes_apart_and_drops_only_covered_ones(seed):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, 100, (150, 2))
    boxes, scores = np.hstack([corners, corners + rng.uniform(10, 50, (150, 2))]).astype(np.float32), rng.random(150)
    kept, voted, confidences = suppressed(boxes, scores, InferenceSettings(min_confidence=0, nms_iou=0.4))
    np.testing.assert_allclose(confidences, scores[kept], rtol=1e-6)
    np.testing.assert_allclose(voted, boxes[kept], rtol=1e-6)
    overlaps = iou(boxes[:, None], boxes[kept]) > 0.4
    assert (overlaps[kept] == np.eye(len(kept))).all()
    assert (overlaps & (scores[kept] >= scores[:, None])).any(1).all()


def test_voting_averages_overlapping_boxes():
    boxes = np.array([[0, 0, 10, 100], [0, 5, 10, 105], [0, 40, 10, 140]], np.float32)
    kept, voted, _ = suppressed(boxes, np.array([0.8, 0.4, 0.39]), InferenceSettings(nms_iou=0.3, voting_iou=0.6))
    assert kept.tolist() == [0]
    np.testing.assert_allclose(voted, [[0, 1, 10, 101]])


def test_a_box_without_votes_is_dropped_and_a_neighbour_only_loses_confidence():
    person, neighbour, lone = [0, 0, 30, 100], [10, 0, 40, 100], [200, 0, 230, 100]  # the first two overlap by half
    boxes, scores = (
        np.array([person] * 3 + [neighbour] * 2 + [lone], np.float32),
        np.array([0.8, 0.9, 0.3, 0.7, 0.7, 0.7]),
    )
    settings = InferenceSettings(min_confidence=0.4, nms_iou=0.6, voting_iou=0.6, softness=0.7, witnesses=2)
    kept, _, confidences = suppressed(boxes, scores, settings)
    assert kept.tolist() == [1, 3]
    assert confidences == pytest.approx([0.85, 0.7 * np.exp(-0.25 / 0.7)])


@pytest.mark.parametrize("size", [(1, 1), (3, 5000), (576, 768), (2160, 3840), (4000, 3000)])
def test_every_box_is_owned_by_a_tile_that_holds_it_whole(size):
    rng = np.random.default_rng(0)
    heights = np.exp(rng.uniform(0, np.log(size[0]), 400))
    sides = np.stack([np.minimum(heights * rng.choice([0.4, 0.4, 3], 400), size[1]), heights], 1)  # some lie
    corners = rng.uniform(0, 1, (400, 2)) * (size[::-1] - sides)
    boxes, owned = np.hstack([corners, corners + sides]), np.zeros(400, bool)
    for tile in tiles(np.zeros((*size, 3), np.uint8), InferenceSettings((960, 960), (0.5, 1), tallest=240, widest=240)):
        assert max(tile.pixels.shape) <= LONGEST
        seen = boxes * np.tile(tile.scale, 2) - np.tile(tile.corner, 2)
        np.testing.assert_allclose(tile.to_picture(seen), boxes, atol=0.01)
        whole = (seen[:, :2] > -1).all(1) & (seen[:, 2:] < np.add(tile.pixels.shape[1::-1], 1)).all(1)
        owned |= tile.owns(seen) & whole
    assert owned.all()


def test_a_box_inside_a_better_one_loses_confidence_and_one_beside_it_does_not():
    boxes = np.array([[0, 0, 40, 100], [5, 50, 35, 100], [30, 50, 60, 100]], np.float32)
    kept, _, confidences = suppressed(boxes, np.array([0.9, 0.8, 0.7]), InferenceSettings(part_penalty=0.25))
    assert kept.tolist() == [0, 2, 1] and confidences == pytest.approx([0.9, 0.7, 0.6])


def red_person(shape, box):
    picture = np.zeros((*shape, 3), np.uint8)
    picture[box[1] : box[3], box[0] : box[2], 0] = 255
    Image.fromarray(picture).save("scene.png")
    return Scene(Path("scene.png"), (Person(box, "someone"),))


def redness(pixels):
    return pixels[..., 0].astype(int) - pixels[..., 1] > 30


@pytest.mark.parametrize("seed", range(30))
def test_a_box_stays_on_its_person_through_augmentation(seed):
    rng = np.random.default_rng(seed)
    scene = red_person(rng.integers(120, 500, 2), (20, 30, 60, 110))
    for patch in make_patch(lambda: scene, [], SceneSettings(lying=0.3), rng), make_whole_scene(scene, (100, 400), rng):
        unexplained = redness(patch.pixels)
        for person in patch.people:
            assert person.identity == "someone"
            assert person.ignored or redness(cut(patch.pixels, np.add(person.box, (2, 2, -2, -2)))).all()
            cut(unexplained, np.add(person.box, (-3, -3, 3, 3)))[:] = False
        assert not unexplained.any()


def test_the_legs_of_someone_too_tall_for_the_scale_are_background():
    scene, rng = red_person((900, 600), (150, 50, 450, 850)), np.random.default_rng(0)
    settings = SceneSettings(patch=(128, 128), person_height=(40, 100), close=1)
    patches = [make_patch(lambda: scene, [], settings, rng) for _ in range(30)]
    assert sum(redness(patch.pixels).mean() > 0.2 and not patch.people for patch in patches) > 10
    assert all(p.ignored or p.box[3] - p.box[1] <= 110 for patch in patches for p in patch.people)


@pytest.mark.parametrize("seed", range(20))
def test_a_training_crops_visibility_mask_matches_its_occluder(seed, monkeypatch):
    for share in "GREY", "DARK", "COARSE", "COMPRESSED":
        monkeypatch.setattr(f"abos_models.training.crops.{share}", 0)
    person = np.full((90, 40, 3), (255, 0, 0), np.uint8), np.array([0, 0, 40, 90], np.float32)
    wall, settings = np.full((70, 70, 3), (0, 255, 0), np.uint8), CropSettings(occluded=0.8, cut=0.3)
    view = make_view(person, (128, 64), wall, [], settings, np.random.default_rng(seed))
    assert ((view.pixels[..., 0] > view.pixels[..., 1]) == view.visible).mean() > 0.95
