"""The store: a SQLite database, the FAISS index derived from it, and a copy of the model that made both."""

from typing import TYPE_CHECKING

from abos.lazy import lazy_exports

if TYPE_CHECKING:
    from abos.store.cameras import Cameras, mean_from
    from abos.store.cascade import FullEmbeddings
    from abos.store.catalogue import MICROSECONDS, UNKNOWN, Catalogue, FileSelection, on_the_clock, videos_without
    from abos.store.corrections import Corrections, StoredCorrection
    from abos.store.database import (
        DATABASE,
        DamageError,
        Store,
        no_store_at,
        open_store,
        read_graph,
        store_folder,
    )
    from abos.store.embeddings import (
        Detections,
        NextEmbeddings,
        all_detections,
        damaged_rowids,
        embeddings_of,
        first_rowid,
        grey_flags,
        is_grey_detection,
        last_rowid,
        mend,
        pack,
        single_pass_of,
        unpack,
    )
    from abos.store.erasure import Forgotten, erase, files_to_erase, pictures_at, scrub
    from abos.store.files import (
        FORGOTTEN,
        GATED,
        NOT_ASKED_FOR,
        OTHER_CAMERA,
        OUTSIDE,
        SKIM,
        SKIMMED,
        THOROUGH,
        Content,
        FileRow,
        Files,
        Parts,
        Rule,
        Rules,
        rehearsal,
    )
    from abos.store.legacy import still_is_unchanged
    from abos.store.links import Link, Links
    from abos.store.marks import Marks, SubjectPicture, checked_name, checked_note, marks_of
    from abos.store.originals import SourceError, opened_source, original_frames
    from abos.store.reader import Reader, files_in_order
    from abos.store.records import (
        STATES,
        Box,
        Detection,
        File,
        FileExtent,
        FileStatus,
        SampledDetection,
        Sighting,
        Totals,
        name_of,
    )
    from abos.store.sightings import Sightings, SightingSummary, VideoDetections
    from abos.store.skims import Skims
    from abos.store.timing import Clock, Timing
    from abos.store.vectors import Vectors, discard_index, embeddings_of_rows, full_shards, narrowed, refresh_index
    from abos.store.views import RowFacts, Views, camera_keys_of_rows, facts_of_rows, members_of_rows, rowids_in_picture
    from abos.store.writer import Chunk, FrameResult, Outcome, Pass, Writer
else:
    __getattr__ = lazy_exports(__name__)
