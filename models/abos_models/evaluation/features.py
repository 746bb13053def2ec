"""A test set's detections and embeddings, cached in chunks so that an interrupted evaluation can resume."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from abos_models.datasets.records import Crop, Query, Scene, read_rgb
from abos_models.encoder import BATCH, Encoder, People
from abos_models.files import write_atomically
from abos_models.pictures import Floats

CHUNK = 256  # pictures

Item = TypeVar("Item", Scene, Query, Crop)
Arrays = list[np.ndarray]


@dataclass(frozen=True)
class Features:
    load_encoder: Callable[[], Encoder]  # called only if something is not cached
    folder: Path
    advance: Callable[[int], None]  # the progress callback, with a number of pictures
    detects_by: object  # a cache key: everything that affects the detections in a scene
    embeds_by: object  # a cache key: everything that affects a crop's embedding
    quick: bool = False  # whether to use a cascade's quick embedder

    def of_scenes(self, scenes: Sequence[Scene], true_boxes: bool) -> list[People]:
        def given(scene: Scene) -> Floats:
            return np.array([person.box for person in scene.people if not person.ignored], np.float32).reshape(-1, 4)

        def encode(encoder: Encoder, part: Sequence[Scene]) -> Arrays:
            found = []
            for scene in part:
                if true_boxes:
                    boxes = given(scene)
                    embeddings = encoder.embed_boxes(read_rgb(scene.path), boxes, self.quick)
                    found.append(People(boxes, np.ones(len(boxes), np.float32), embeddings))
                else:
                    found.append(encoder.find_people(read_rgb(scene.path), self.quick))
                self.advance(1)
            columns = zip(*((people.boxes, people.confidences, people.embeddings) for people in found), strict=True)
            return [np.cumsum([len(people.boxes) for people in found]), *map(np.concatenate, columns)]

        parts = self._cached(scenes, lambda scene: (self.detects_by, true_boxes and given(scene).tolist()), encode)
        return [
            People(*arrays)
            for ends, *columns in parts
            for arrays in zip(*(np.split(column, ends[:-1]) for column in columns), strict=True)
        ]

    def of_queries(self, queries: Sequence[Query]) -> Floats:
        def encode(encoder: Encoder, part: Sequence[Query]) -> Arrays:
            embeddings = []
            for query in part:
                embeddings.append(
                    encoder.embed_boxes(query.read_scene(), np.array([query.box], np.float32), self.quick)
                )
                self.advance(1)
            return [np.concatenate(embeddings)]

        parts = self._cached(queries, lambda q: ("query", self.detects_by, q.box, q.cover), encode)
        return np.concatenate([part[0] for part in parts])

    def of_crops(self, crops: Sequence[Crop]) -> Floats:
        def encode(encoder: Encoder, part: Sequence[Crop]) -> Arrays:
            embeddings = []
            for start in range(0, len(part), BATCH):
                embeddings.append(
                    encoder.embed_crops([crop.read() for crop in part[start : start + BATCH]], self.quick)
                )
                self.advance(len(embeddings[-1]))
            return [np.concatenate(embeddings)]

        parts = self._cached(crops, lambda crop: (crop.array, crop.box, crop.cover, crop.shown), encode)
        return np.concatenate([part[0] for part in parts])

    def _cached(
        self,
        items: Sequence[Item],
        detail: Callable[[Item], object],
        encode: Callable[[Encoder, Sequence[Item]], Arrays],
    ) -> Iterator[Arrays]:
        """Yield each chunk's arrays. Its cache key covers each picture's path, size, dates and `detail`."""
        stat = cache(Path.stat)
        for start in range(0, len(items), CHUNK):
            part = items[start : start + CHUNK]
            stamps = [
                (item.path.absolute(), s.st_size, s.st_mtime_ns, s.st_ctime_ns, detail(item))
                for item, s in ((item, stat(item.path)) for item in part)
            ]
            path = self.folder / f"{hashlib.sha256(ascii((self.embeds_by, stamps)).encode()).hexdigest()[:32]}.npz"
            try:
                with path.open("rb") as file, np.load(file) as saved:
                    arrays = list(saved.values())
                self.advance(len(part))
            except (OSError, ValueError, EOFError, zipfile.BadZipFile):
                arrays, content = encode(self.load_encoder(), part), io.BytesIO()
                np.savez(content, *arrays)
                with suppress(OSError):  # a full or read-only cache costs only time
                    self.folder.mkdir(0o700, parents=True, exist_ok=True)
                    write_atomically(path, content.getvalue())
            yield arrays
