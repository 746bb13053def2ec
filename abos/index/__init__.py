"""Indexing: files to detections, embeddings and sightings in the store."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.index.options import IndexOptions
    from abos.index.plan import IndexSummary
    from abos.index.preview import FilePreview
    from abos.index.processing import examine
    from abos.index.run import preview_index, run_index
    from abos.index.seams import link_files
    from abos.index.sightings import detach, settle, summarise_again, track_video
else:
    __getattr__ = lazy_exports(__name__)
