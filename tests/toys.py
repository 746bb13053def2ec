"""A toy world, in which a person is a shirt over a pair of trousers. A tiny network learns it in seconds.

`python tests/toys.py` trains the committed toy models again.
"""

import json
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

MODELS = Path(__file__).parent / "toy_models"
COLOURS = [(220, 30, 30), (30, 200, 40), (30, 50, 230), (240, 230, 30), (20, 20, 20), (245, 245, 245)]
RECIPE = """
steps = 320
precision = "float32"
sources = [{ name = "toys", format = "coco", scenes = 1, identities = 1 }]

[network]
blocks = [1, 1, 1, 1]
width = 4
laterals = [16, 16, 16]
deformable = false
pyramid_norm = true
p1_channels = 32
p1_kernel = 1
head_channels = 32
head_depth = 2
head_norm = "batch"
shared_tower = true
embedding = "close-up"
close_up = [64, 32]
embedding_size = 16

[inference]
fit = [960, 960]
scale_limits = [0.5, 1]
tallest = 240
min_confidence = 0.55
nms_iou = 0.3
voting_iou = 0.5

[scenes]
per_step = 3
patch = [96, 128]
person_height = [44, 72]

[close_ups]
people = 6
views = 2
shortest = 40
occluded = 0

[optimiser]
rate = 5e-3
backbone_rate = 2e-3
warm_up = 10
frozen_stages = 0
"""


def reranker_recipe(start, extends="reranker", steps=40, top="", settings=""):
    return f"""
extends = "{extends}"
start = {json.dumps(str(start))}
steps = {steps}
sources = [{{ name = "toys", format = "coco", identities = 1 }}]
{top}

[close_ups]
people = 5
views = 3
shortest = 40

[network.reranker]
crop = [48, 16]
width = 4
size = 16
candidates = 30
{settings}
"""


def box_at(x, y):
    return [x, y, x + 22, y + 56]


def scene(people, size=(128, 192), seed=0):
    """`people` maps an identity to the x, y of its top left corner."""
    coarse = np.random.default_rng(seed).integers(115, 135, (size[0] // 16 + 1, size[1] // 16 + 1, 3), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize(size[::-1]))
    for identity, (x, y) in people.items():
        pixels[y : y + 28, x : x + 22] = COLOURS[identity]
        pixels[y + 28 : y + 56, x : x + 22] = COLOURS[(identity + 2) % 6]
    return pixels


def save_scene(path, people, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene(people, seed=seed)).save(path, **options)
    return path


def save_crop(path, identity):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene({identity: (0, 0)})[:56, :22]).save(path)
    return path


def crowd(seed):
    """Three of the six people, apart from each other."""
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(6)[:3].tolist()
    return {who: (8 + 62 * place + int(rng.integers(25)), int(rng.integers(4, 68))) for place, who in enumerate(chosen)}


def write_coco(folder, seeds):
    images, annotations = [], []
    for seed in seeds:
        save_scene(folder / "images" / f"{seed}.png", crowd(seed), seed)
        images.append({"id": seed, "file_name": f"{seed}.png"})
        annotations += [
            {"image_id": seed, "category_id": 1, "bbox": [x, y, 22, 56], "person_id": who}
            for who, (x, y) in crowd(seed).items()
        ]
    content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder


def write_video(path, frames, codec="libx264", rate=10, form=None, rotation=0, options=None, mirror=False, **coding):
    """`frames` yields (seconds, pixels). Its times may be uneven, in steps of 1/`rate`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", form, options=options) as container:
        settings = {"libx264": {"crf": "16", "g": "12"}, "libx265": {"x265-params": "log-level=none"}}
        stream = container.add_stream(codec, rate=rate, options=settings.get(codec))
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for name, value in coding.items():
            setattr(stream.codec_context, name, value)
        for number, (seconds, pixels) in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts, frame.time_base = round(seconds * rate), Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def passers_by(seconds=16):
    """Person 0 crosses from 0 to 4 s and again from 10 to 14 s. Person 1 crosses the other way from 2 to 8 s."""
    for tenth in range(seconds * 10):
        now, people = tenth / 10, {}
        if now % 10 <= 4:
            people[0] = (round(8 + 38 * (now % 10)), 6)
        if 2 <= now <= 8:
            people[1] = (round(160 - 25 * (now - 2)), 68)
        yield now, scene(people)


def train_models():
    import abos

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data = write_coco(folder / "data", range(24))
        for name, run, recipe in (
            ("toy", "toy", RECIPE),
            ("other", "other", 'extends = "toy.toml"\nsteps = 30\n[network]\nembedding_size = 24'),
            ("reranker", "second", reranker_recipe(MODELS.resolve() / "toy.safetensors")),
        ):
            (folder / f"{run}.toml").write_text(recipe)
            model = abos.train(folder / f"{run}.toml", data, out=folder / run, device="cpu")
            shutil.copyfile(model, MODELS / f"{name}.safetensors")


if __name__ == "__main__":
    train_models()
