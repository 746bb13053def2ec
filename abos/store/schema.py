"""The database's tables, and creating or migrating them. `legacy.py` has the migrations.

A detection has two ids. `detections` has a row for each box in a content (the bytes of a file). The code calls that
row's id `rowid`, and the columns named `detection` refer to it. `detection_paths` has a row for each detection under
each path that holds the content. Its id is the one that users see.
"""

import sqlite3

from abos.store.legacy import MIGRATIONS
from abos_models.errors import AbosError

APPLICATION_ID = int.from_bytes(b"abos")
VERSION = 6  # of the format; SQLite keeps it as `user_version`

SCHEMA = """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL);
    CREATE TABLE log (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);

    -- The bytes of a file. Identical files share a row, and are embedded once.
    CREATE TABLE contents (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        sha256 TEXT NOT NULL UNIQUE,
        state TEXT NOT NULL,
        reason TEXT,
        finished INTEGER NOT NULL DEFAULT 0,  -- reading it again would add nothing
        fps REAL,  -- the rate at which a video was sampled; `passes` may have more. NULL for a still
        taken TEXT,  -- from EXIF, or a recorder's clock
        turn INTEGER,  -- the rotation at which it was read, in clockwise quarter turns
        length REAL,  -- of a video, in seconds
        untimed TEXT,  -- why some frames have no time
        lapse INTEGER NOT NULL DEFAULT 0,  -- its pictures are those of a time-lapse
        spans TEXT,  -- JSON pairs of seconds, if only those periods were examined
        recorded TEXT,  -- JSON pairs of seconds: where a video has frames, as far as it was read. Between are pauses
        outdated INTEGER NOT NULL DEFAULT 0,  -- an earlier release read it, and this one may find more or other times
        linked INTEGER NOT NULL DEFAULT 0,  -- its tracks have been compared with those of the files on either side
        next INTEGER  -- the content with which its camera's recording goes on, without a gap
    );
    CREATE INDEX contents_by_next ON contents (next) WHERE next NOTNULL;
    CREATE INDEX outdated_contents ON contents (outdated) WHERE outdated = 1;
    CREATE INDEX contents_with_gaps ON contents (state) WHERE state IN ('partial', 'failed');

    CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path BLOB NOT NULL,  -- bytes, since a name need not be valid text
        replaced INTEGER NOT NULL DEFAULT 0,  -- the path holds other content now
        signature TEXT,  -- size and dates when it was read. NULL if it has to be read again
        content INTEGER REFERENCES contents ON DELETE CASCADE,
        state TEXT,  -- if set, these two override the content's
        reason TEXT,
        camera TEXT,  -- these five are from a sources table
        start TEXT,
        zone TEXT,
        clock_offset REAL,
        rotation INTEGER,
        place INTEGER,  -- the camera key. The columns below are a cache that is valid only while it is set
        examined INTEGER,  -- 0 failed, 1 a still, 2 a video
        clock INTEGER,  -- its start, in microseconds of local time
        ahead INTEGER,  -- the UTC offset of that, in microseconds
        first_key INTEGER,  -- the range of its detections' row ids
        last_key INTEGER,
        ending TEXT,  -- its end, from a sources table
        start_from TEXT,  -- 'table', 'name', or 'unchecked' if format 5 read it from the name
        unread TEXT  -- its start and length as JSON, while it has no content because it was not asked for
    );
    CREATE INDEX unchecked_starts ON files (start_from) WHERE start_from = 'unchecked';
    CREATE INDEX files_by_path ON files (path);
    CREATE INDEX files_by_content ON files (content);
    CREATE INDEX files_with_gaps ON files (state) WHERE state IN ('partial', 'failed');
    CREATE INDEX catalogue ON files (camera, examined, clock, ahead, first_key, last_key, place) WHERE place NOTNULL;
    CREATE INDEX videos ON files (examined) WHERE examined = 2;
    CREATE INDEX skipped_files ON files (state) WHERE state = 'skipped';
    CREATE INDEX files_by_place ON files (place) WHERE place NOTNULL;
    CREATE INDEX files_without_place ON files (content) WHERE place IS NULL AND content NOTNULL;

    -- Every examined video frame, with or without people. The columns from `pts` to `track` are a `FrameRef`.
    CREATE TABLE frames (
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        number INTEGER NOT NULL,
        pts INTEGER,
        checksum INTEGER NOT NULL,
        turn INTEGER,
        track INTEGER NOT NULL DEFAULT 0,  -- among the file's video tracks
        thorough INTEGER NOT NULL DEFAULT 0,  -- 1 without the motion gate, -1 in a skim, -2 not examined at all
        PRIMARY KEY (content, number)
    ) WITHOUT ROWID;
    -- Each finished pass through a video: over which seconds, at what rate, and whether without the motion gate.
    CREATE TABLE passes (
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        start REAL NOT NULL, stop REAL NOT NULL, fps REAL NOT NULL, thorough INTEGER NOT NULL
    );
    CREATE INDEX passes_by_content ON passes (content);

    CREATE TABLE detections (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        frame INTEGER,
        seconds REAL,
        x1 REAL NOT NULL, y1 REAL NOT NULL, x2 REAL NOT NULL, y2 REAL NOT NULL,
        confidence REAL NOT NULL,
        sighting INTEGER,  -- NULL for someone in a single still
        stand_in INTEGER,  -- if format 5 indexed it: the row id of a detection whose embedding and thumbnail it borrows
        part INTEGER,  -- the tracker's track within this video, as a row id in it; negated while that is provisional
        frame_width INTEGER, frame_height INTEGER,
        occlusion REAL  -- the largest share of the box that another overlaps
    );
    CREATE INDEX detections_by_part ON detections (part) WHERE part NOTNULL;
    CREATE INDEX people_by_frame ON detections (content, frame);
    CREATE INDEX people_by_sighting ON detections (sighting) WHERE sighting IS NOT NULL;
    CREATE INDEX people_by_time ON detections (content, seconds) WHERE seconds IS NOT NULL;
    CREATE INDEX detections_by_stand_in ON detections (stand_in) WHERE stand_in NOTNULL;
    CREATE TABLE detection_paths (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        detection INTEGER NOT NULL REFERENCES detections ON DELETE CASCADE,
        file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        UNIQUE (detection, file)
    );
    CREATE INDEX detections_by_file ON detection_paths (file);

    CREATE TABLE embeddings (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE,
        vector BLOB NOT NULL  -- as `embeddings.py` packs it
    );
    -- Every detection's embedding, own or borrowed.
    CREATE VIEW vectors AS SELECT id AS detection, vector
    FROM detections LEFT JOIN embeddings ON embeddings.detection = coalesce(stand_in, id);
    CREATE TABLE thumbnails (detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE, jpeg BLOB NOT NULL);
    -- In a cascade, `embeddings` is by the quick embedder. This is by the full one, as far as it has been needed.
    CREATE TABLE full_embeddings (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE, slot INTEGER NOT NULL
    );
    -- The detector's own embeddings of a video's detections, for the tracker.
    CREATE TABLE single_pass (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE, vector BLOB NOT NULL
    );
    -- The new model's embeddings, while `abos upgrade` is at work.
    CREATE TABLE next_embeddings (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE,
        vector BLOB NOT NULL,
        from_source INTEGER NOT NULL  -- and not from the thumbnail
    );
    -- Ranges of row ids whose frames have no colour.
    CREATE TABLE grey (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);

    -- Two views, in consecutive files, of a track that goes on from one to the other.
    CREATE TABLE links (
        later INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE,
        earlier INTEGER NOT NULL REFERENCES detections ON DELETE CASCADE
    );
    CREATE INDEX links_by_earlier ON links (earlier);
    -- What a reviewer has corrected. `corrections.py` describes the columns.
    CREATE TABLE corrections (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, text TEXT NOT NULL,
        detection INTEGER, other INTEGER, camera TEXT COLLATE NOCASE, seconds REAL
    );
    CREATE INDEX corrected_clocks ON corrections (camera) WHERE camera NOTNULL;
    -- The tracker's parts and links, with the corrections applied over them.
    CREATE TABLE sightings (
        id INTEGER PRIMARY KEY,  -- the row id of one of its views, its anchor, as in their column `sighting`
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,  -- of its first view
        first_frame INTEGER, last_frame INTEGER, first_seconds REAL, last_seconds REAL, detections INTEGER NOT NULL,
        clearest INTEGER NOT NULL,  -- a detection's row id
        fixed INTEGER NOT NULL,  -- a static object: it stays in one place for nearly all of the video
        vector BLOB,  -- the id in `slots` of the weighted mean of its embeddings. NULL if it has to be tracked again
        last_content INTEGER,  -- of its last view, if that is another
        contents INTEGER NOT NULL DEFAULT 1,  -- in how many it has views
        fragment INTEGER NOT NULL DEFAULT 0,  -- a glimpse, and too little to be a visit
        exit TEXT  -- 'left' or 'hidden', by its last views; or 'split'
    );
    CREATE INDEX sightings_by_content ON sightings (content);
    -- Sightings' and full embeddings come and go in any order. Their bytes are kept apart, in a table that is only
    -- appended to and overwritten, so that they can be erased in place (see `erasure.py`).
    CREATE TABLE slots (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    CREATE TRIGGER sighting_deleted AFTER DELETE ON sightings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.vector; END;
    CREATE TRIGGER sighting_vector_dropped AFTER UPDATE OF vector ON sightings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.vector; END;
    CREATE TRIGGER full_embedding_deleted AFTER DELETE ON full_embeddings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.slot; END;

    -- Each camera's statistics, by its key. `people` is NULL while they are stale.
    CREATE TABLE cameras (place INTEGER PRIMARY KEY, people REAL, mean BLOB);
    CREATE INDEX stale_cameras ON cameras (place) WHERE people IS NULL;
    CREATE TRIGGER file_changed AFTER UPDATE OF camera, content, path, start, zone, clock_offset ON files
    WHEN old.place NOTNULL BEGIN
        UPDATE cameras SET people = NULL WHERE place = old.place; UPDATE files SET place = NULL WHERE id = old.id; END;
    CREATE TRIGGER content_changed AFTER UPDATE OF finished ON contents BEGIN
        UPDATE files SET content = content WHERE content = old.id AND place NOTNULL; END;
    CREATE TRIGGER file_forgotten AFTER DELETE ON files BEGIN
        UPDATE cameras SET people = NULL, mean = NULL WHERE place = old.place; END;

    -- The cells of sources tables. `files.Rule` describes the columns.
    CREATE TABLE rules (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        batch INTEGER NOT NULL, scope BLOB NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL, value NOT NULL,
        spent_on TEXT
    );

    -- Hashes of forgotten contents, and of their paths, by which `index` leaves them out.
    CREATE TABLE forgotten (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE forgotten_paths (path_sha256 TEXT NOT NULL, size INTEGER, sha256 TEXT);
    CREATE INDEX forgotten_by_path ON forgotten_paths (path_sha256);

    CREATE TABLE subjects (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, note TEXT);
    CREATE TABLE marks (
        subject INTEGER NOT NULL REFERENCES subjects ON DELETE CASCADE,
        id INTEGER NOT NULL REFERENCES detection_paths ON DELETE CASCADE,
        accepted INTEGER NOT NULL,
        note TEXT,  -- the reviewer's, for the route and the hand-over
        UNIQUE (id, subject)
    );
    CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        subject INTEGER NOT NULL REFERENCES subjects ON DELETE CASCADE,
        path BLOB, sha256 TEXT NOT NULL, facts TEXT NOT NULL, jpeg BLOB NOT NULL, vector BLOB NOT NULL
    );
"""


def is_current(db: sqlite3.Connection) -> bool:
    return db.execute("PRAGMA user_version").fetchone()[0] >= VERSION


def create_or_migrate(db: sqlite3.Connection, name: str) -> None:
    """Bring an empty or older database to the current format, in one transaction. A newer one is refused."""
    version, owner = db.execute("SELECT * FROM pragma_user_version, pragma_application_id").fetchone()
    if owner != APPLICATION_ID and db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        raise AbosError(f"{name} is not an abos store")
    if version > VERSION:
        raise AbosError(f"{name} has format version {version}; this abos reads up to {VERSION}. Update abos")
    if not version:
        db.execute("PRAGMA page_size = 8192")  # wastes less room around embeddings and thumbnails
        db.execute("PRAGMA journal_mode = WAL")  # so that searching goes on while indexing does
    if version < VERSION:
        db.execute("BEGIN IMMEDIATE")
        with db:
            (version,) = db.execute("PRAGMA user_version").fetchone()  # another process may have come first
            for script in MIGRATIONS[version:] if version else [SCHEMA]:
                for statement in script.split(";\n"):  # `executescript` would end the transaction
                    db.execute(statement)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {max(version, VERSION)}")
