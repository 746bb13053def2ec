"""The crop embedder ignores occluded pixels, and realigns truncated crops."""

import numpy as np
import torch

from abos import Model
from abos_models.checkpoint import load_model
from abos_models.datasets.records import read_rgb
from abos_models.model_file import find_model
from abos_models.network.embedder import MIN_TRUNCATION, align_truncated
from abos_models.network.omniscale import OmniScale
from abos_models.pictures import resize
from abos_models.settings import NetworkSettings
from abos_models.training.crops import framed
from conftest import EXAMPLES


def test_occluded_pixels_do_not_affect_the_embedding():
    torch.manual_seed(0)
    network = OmniScale(NetworkSettings(close_up=(64, 32), embedder_widths=(32, 64, 128, 192)))
    crop, visible = torch.randn(1, 3, 64, 32), torch.ones(1, 1, 64, 32)
    covered = crop.clone()
    covered[:, :, 16:40], visible[:, :, 16:40] = 9, 0
    torch.testing.assert_close(network(covered, visible), network(crop, visible), rtol=0, atol=1e-6)
    assert not torch.allclose(network(covered, visible + 0.5), network(crop, visible + 0.5), rtol=0, atol=1e-6)


def test_a_truncated_crop_is_aligned_with_a_whole_one():
    heights = torch.linspace(0, 1, 64)[:, None].expand(1, 1, 64, 8)
    whole, half = align_truncated(torch.cat([heights, heights / 2]), torch.tensor([0, 0.5]))
    torch.testing.assert_close(whole, heights[0])
    torch.testing.assert_close(half[:, :32], heights[0, :, :32], atol=0.01, rtol=0)
    assert not half[:, 33:].any()


def test_the_shipped_embedder_detects_occlusion_and_truncation():
    network = load_model(find_model("default"))[0]
    clear = resize(read_rgb(EXAMPLES / "query.jpg"), 256, 128)
    covered = clear.copy()
    covered[160:] = read_rgb(EXAMPLES / "gallery/frame-040.jpg")[20:116, 400:528]
    crops = torch.from_numpy(np.stack([clear, covered, resize(clear[:128], 256, 128)]))
    visible, cut = network.embedder.visibility(network.normalised(crops))
    assert (
        visible[0].sigmoid().mean() > 0.85
        and visible[1, 0, :18].sigmoid().mean() > 0.8 > 0.3 > visible[1, 0, 22:].sigmoid().mean()
    )
    assert cut[0] < 0.1 and 0.4 < cut[2] < 0.6
    embeddings = network.embed(crops)
    assert (embeddings[1:] @ embeddings[0]).min() > 0.6


def test_the_mean_of_the_regions_that_the_reranker_reads_is_the_embedding():
    network = OmniScale(NetworkSettings(embedding="embedder", close_up=(64, 32), embedder_widths=(32, 64, 128, 192)))
    crops, visible = torch.randn(2, 3, 64, 32), torch.rand(2, 1, 64, 32)
    torch.testing.assert_close(network.regions(crops, visible).mean((2, 3)), network(crops, visible))


def test_a_whole_person_at_the_side_of_a_wide_crop_is_seldom_taken_for_a_truncated_one():
    model, crops = Model.load(), []
    for scene in map(read_rgb, sorted((EXAMPLES / "gallery").glob("*.jpg"))):
        found = model.detect(scene)
        for box in found.boxes[found.confidences > 0.8]:
            for widths in [-1, 0, 0.1, 0], [-0.1, 0, 1, 0]:
                crops.append(framed(scene, box + np.array(widths) * (box[2] - box[0]), (256, 128)))
    network = model.network()
    cuts = network.embedder.visibility(network.normalised(torch.from_numpy(np.stack(crops)))).cut
    assert len(crops) > 50 and (cuts > MIN_TRUNCATION).float().mean() < 0.3
