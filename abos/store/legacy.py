"""All that deals with stores written by earlier releases: the migrations, and what their rows need on being read.

Released formats are 1 (abos 0.1), 2 (0.2) and 5 (0.3). To change the format, edit `schema.SCHEMA`, raise
`schema.VERSION` and append a migration here. A test holds the two to the same tables.
"""

import sqlite3
from contextlib import closing

# MIGRATIONS[n] takes a database from format n to n + 1. They are only ever appended.
MIGRATIONS = [
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL);

    -- What was in a file. Identical files share a row, and are embedded once.
    CREATE TABLE contents (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        sha256 TEXT NOT NULL UNIQUE,
        state TEXT NOT NULL,
        reason TEXT,
        finished INTEGER NOT NULL DEFAULT 0,  -- reading it would add nothing more
        fps REAL,  -- the highest rate at which a video was sampled
        taken TEXT  -- from EXIF
    );
    CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path BLOB NOT NULL,  -- bytes, since a name need not be valid text
        replaced INTEGER NOT NULL DEFAULT 0,  -- the path has come back with other content
        signature TEXT,  -- size and dates when it was read; NULL if it has to be read again
        content INTEGER REFERENCES contents ON DELETE CASCADE,
        state TEXT,  -- these two stand before the content's
        reason TEXT,
        camera TEXT,  -- these four are from the sources table
        start TEXT,
        zone TEXT,
        clock_offset REAL
    );
    CREATE INDEX files_by_path ON files (path);
    CREATE INDEX files_by_content ON files (content);

    -- Every video frame examined, with or without people.
    CREATE TABLE frames (
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        number INTEGER NOT NULL,
        pts INTEGER,
        checksum INTEGER NOT NULL,
        PRIMARY KEY (content, number)
    ) WITHOUT ROWID;
    CREATE TABLE people (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        frame INTEGER,
        seconds REAL,
        x1 REAL NOT NULL, y1 REAL NOT NULL, x2 REAL NOT NULL, y2 REAL NOT NULL,
        confidence REAL NOT NULL,
        sighting INTEGER  -- in video: the first of the people that make up this walk past the camera
    );
    CREATE INDEX people_by_frame ON people (content, frame);
    CREATE INDEX people_by_sighting ON people (sighting) WHERE sighting IS NOT NULL;
    CREATE TABLE embeddings (
        person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE,
        vector BLOB NOT NULL  -- as `store/embeddings.py` packs it
    );
    CREATE TABLE thumbnails (person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE, jpeg BLOB NOT NULL);

    -- A person under one path. Its id is the one that users see.
    CREATE TABLE detections (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
        file INTEGER NOT NULL REFERENCES files ON DELETE CASCADE,
        UNIQUE (person, file)
    );
    CREATE INDEX detections_by_file ON detections (file);

    CREATE TABLE forgotten (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE log (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
    """,
    """
    -- During `abos upgrade`, this has the next model's embeddings.
    CREATE TABLE IF NOT EXISTS next_embeddings (
        person INTEGER PRIMARY KEY REFERENCES people ON DELETE CASCADE,
        vector BLOB NOT NULL,
        from_source INTEGER NOT NULL  -- and not from the thumbnail
    );
    -- So that a search reads no table from end to end.
    CREATE INDEX IF NOT EXISTS people_by_time ON people (content, seconds) WHERE seconds IS NOT NULL;
    CREATE INDEX IF NOT EXISTS files_with_gaps ON files (state) WHERE state IN ('partial', 'failed');
    CREATE INDEX IF NOT EXISTS contents_with_gaps ON contents (state) WHERE state IN ('partial', 'failed');
    """,
    """
    -- The indexes keep their names, since making them again would hold up a large store.
    ALTER TABLE detections RENAME TO detection_paths;
    ALTER TABLE people RENAME TO detections;
    ALTER TABLE detection_paths RENAME COLUMN person TO detection;
    ALTER TABLE embeddings RENAME COLUMN person TO detection;
    ALTER TABLE thumbnails RENAME COLUMN person TO detection;
    ALTER TABLE next_embeddings RENAME COLUMN person TO detection;
    -- Each part of a model has a hash. So far one graph held both.
    INSERT INTO meta SELECT 'detector_sha256', value FROM meta WHERE key = 'graph_sha256';
    UPDATE meta SET key = 'embedder_sha256' WHERE key = 'graph_sha256';
    """,
    """
    -- Clockwise quarter turns: as the user has stated them, as a content is read, and as each frame was.
    -- The last two are NULL where formats 1 and 2 read it, without its mirror, its pixels' shape or its colour space.
    ALTER TABLE files ADD COLUMN rotation INTEGER;
    ALTER TABLE contents ADD COLUMN turn INTEGER;
    ALTER TABLE frames ADD COLUMN turn INTEGER;
    -- A video's seconds, why some of its frames have no time, and whether none has, because it is a time-lapse.
    ALTER TABLE contents ADD COLUMN length REAL;
    ALTER TABLE contents ADD COLUMN untimed TEXT;
    ALTER TABLE contents ADD COLUMN lapse INTEGER NOT NULL DEFAULT 0;
    -- Runs of keys whose frames have no colour.
    CREATE TABLE grey (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);
    -- The cells of sources tables. `store/files.py` describes the columns.
    CREATE TABLE rules (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        batch INTEGER NOT NULL, scope BLOB NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL, value NOT NULL,
        spent_on TEXT
    );
    -- The hash of a forgotten file's path, with its content's size and hash if it was read.
    CREATE TABLE forgotten_paths (path_sha256 TEXT NOT NULL, size INTEGER, sha256 TEXT);
    CREATE INDEX forgotten_by_path ON forgotten_paths (path_sha256);
    -- The next `index` reads every file again, and examines whatever is read otherwise now.
    UPDATE contents SET finished = 0;
    UPDATE files SET signature = NULL WHERE state IS NOT NULL;
    """,
    """
    CREATE TABLE sightings (
        id INTEGER PRIMARY KEY,  -- as in the column `sighting` of its detections
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        first_frame INTEGER, last_frame INTEGER, first_seconds REAL, last_seconds REAL, detections INTEGER NOT NULL,
        clearest INTEGER NOT NULL,  -- a key
        fixed INTEGER NOT NULL,  -- it stays in one place for nearly all of the video
        vector BLOB  -- the mean of its views' embeddings, by their clearness. NULL until this format has tracked it
    );
    CREATE INDEX sightings_by_content ON sightings (content);
    INSERT INTO sightings
    SELECT sighting, content, min(frame), max(frame), min(seconds), max(seconds), count(*),
        (SELECT id FROM detections WHERE sighting = own.sighting ORDER BY confidence DESC), 0, NULL
    FROM detections own WHERE sighting NOTNULL GROUP BY sighting;

    -- `store/cameras.py` describes these.
    ALTER TABLE files ADD COLUMN place INTEGER;
    -- `store/catalogue.py` describes these. A file is `examined` as 1, a still, or as 2, a video.
    ALTER TABLE files ADD COLUMN examined INTEGER;
    ALTER TABLE files ADD COLUMN clock INTEGER;
    ALTER TABLE files ADD COLUMN ahead INTEGER;
    ALTER TABLE files ADD COLUMN first_key INTEGER;
    ALTER TABLE files ADD COLUMN last_key INTEGER;
    CREATE INDEX catalogue ON files (camera, examined, clock, ahead, first_key, last_key, place) WHERE place NOTNULL;
    CREATE INDEX videos ON files (examined) WHERE examined = 2;
    CREATE INDEX skipped_files ON files (state) WHERE state = 'skipped';
    CREATE INDEX files_by_place ON files (place) WHERE place NOTNULL;
    CREATE INDEX files_without_place ON files (content) WHERE place IS NULL AND content NOTNULL;
    CREATE TABLE cameras (place INTEGER PRIMARY KEY, people REAL, mean BLOB);
    CREATE INDEX stale_cameras ON cameras (place) WHERE people IS NULL;
    CREATE TRIGGER file_changed AFTER UPDATE OF camera, content, path, start, zone, clock_offset ON files
    WHEN old.place NOTNULL BEGIN
        UPDATE cameras SET people = NULL WHERE place = old.place; UPDATE files SET place = NULL WHERE id = old.id; END;
    CREATE TRIGGER content_changed AFTER UPDATE OF finished ON contents BEGIN
        UPDATE files SET content = content WHERE content = old.id AND place NOTNULL; END;
    CREATE TRIGGER file_forgotten AFTER DELETE ON files BEGIN
        UPDATE cameras SET people = NULL, mean = NULL WHERE place = old.place; END;
    DELETE FROM meta WHERE key = 'strangers';
    -- For `store/erasure.py`: an upgrade may have moved rows.
    INSERT INTO meta SELECT 'moved', 1 FROM log WHERE entry LIKE '%"action":"upgrade"%' LIMIT 1;

    -- The seconds that were examined of a video that was read only for a period, as JSON pairs.
    ALTER TABLE contents ADD COLUMN spans TEXT;

    -- A view of a video may have no embedding and picture of its own, but the key of a near one that stands for it.
    ALTER TABLE detections ADD COLUMN stand_in INTEGER;
    CREATE INDEX detections_by_stand_in ON detections (stand_in) WHERE stand_in NOTNULL;
    CREATE VIEW vectors AS SELECT id AS detection, vector
    FROM detections LEFT JOIN embeddings ON embeddings.detection = coalesce(stand_in, id);

    CREATE TABLE subjects (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL);
    CREATE TABLE marks (
        subject INTEGER NOT NULL REFERENCES subjects ON DELETE CASCADE,
        id INTEGER NOT NULL REFERENCES detection_paths ON DELETE CASCADE,
        accepted INTEGER NOT NULL,
        UNIQUE (id, subject)
    );
    CREATE TABLE pictures (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        subject INTEGER NOT NULL REFERENCES subjects ON DELETE CASCADE,
        path BLOB, sha256 TEXT NOT NULL, facts TEXT NOT NULL, jpeg BLOB NOT NULL, vector BLOB NOT NULL
    );
    """,
    """
    CREATE TABLE full_embeddings (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE, slot INTEGER NOT NULL
    );
    CREATE TABLE single_pass (
        detection INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE, vector BLOB NOT NULL
    );
    ALTER TABLE subjects ADD COLUMN note TEXT;
    ALTER TABLE marks ADD COLUMN note TEXT;
    -- `schema.py` describes these.
    ALTER TABLE contents ADD COLUMN recorded TEXT;
    ALTER TABLE contents ADD COLUMN outdated INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX outdated_contents ON contents (outdated) WHERE outdated = 1;
    ALTER TABLE files ADD COLUMN ending TEXT;
    ALTER TABLE files ADD COLUMN start_from TEXT;
    ALTER TABLE files ADD COLUMN unread TEXT;
    CREATE INDEX unchecked_starts ON files (start_from) WHERE start_from = 'unchecked';
    -- A start that no rule spells out was read by a pattern, perhaps wrongly. The next `index` reads the name again.
    UPDATE files SET start_from = iif(
        start IN (SELECT value FROM rules WHERE name = 'start')
            OR NOT EXISTS (SELECT 1 FROM rules WHERE name = 'pattern'),
        'table', 'unchecked'
    ) WHERE start NOTNULL;
    ALTER TABLE frames ADD COLUMN track INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE frames ADD COLUMN thorough INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE passes (
        content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
        start REAL NOT NULL, stop REAL NOT NULL, fps REAL NOT NULL, thorough INTEGER NOT NULL
    );
    CREATE INDEX passes_by_content ON passes (content);
    INSERT INTO passes SELECT id, 0, 9e999, fps, 0 FROM contents WHERE finished AND fps NOTNULL;
    -- The next `index` decodes every video again, for its times, its pauses and the frames that were passed over.
    UPDATE contents SET outdated = 1 WHERE fps NOTNULL OR reason LIKE 'a motion photo%';
    UPDATE files SET signature = NULL WHERE state = 'failed';

    ALTER TABLE contents ADD COLUMN linked INTEGER NOT NULL DEFAULT 0;
    UPDATE contents SET linked = 1;
    ALTER TABLE contents ADD COLUMN next INTEGER;
    CREATE INDEX contents_by_next ON contents (next) WHERE next NOTNULL;
    ALTER TABLE detections ADD COLUMN part INTEGER;
    ALTER TABLE detections ADD COLUMN frame_width INTEGER;
    ALTER TABLE detections ADD COLUMN frame_height INTEGER;
    ALTER TABLE detections ADD COLUMN occlusion REAL;
    UPDATE detections SET part = sighting WHERE sighting NOTNULL;
    CREATE INDEX detections_by_part ON detections (part) WHERE part NOTNULL;
    CREATE TABLE links (
        later INTEGER PRIMARY KEY REFERENCES detections ON DELETE CASCADE,
        earlier INTEGER NOT NULL REFERENCES detections ON DELETE CASCADE
    );
    CREATE INDEX links_by_earlier ON links (earlier);
    CREATE TABLE corrections (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, text TEXT NOT NULL,
        detection INTEGER, other INTEGER, camera TEXT COLLATE NOCASE, seconds REAL
    );
    CREATE INDEX corrected_clocks ON corrections (camera) WHERE camera NOTNULL;
    ALTER TABLE sightings ADD COLUMN last_content INTEGER;
    ALTER TABLE sightings ADD COLUMN contents INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE sightings ADD COLUMN fragment INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE sightings ADD COLUMN exit TEXT;
    CREATE TABLE slots (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
    INSERT INTO slots SELECT id, vector FROM sightings WHERE vector NOTNULL ORDER BY id;
    UPDATE sightings SET vector = id WHERE vector NOTNULL;
    -- Copies of those vectors may remain in the pages of `sightings`, so the next erasure has to vacuum.
    REPLACE INTO meta SELECT 'moved', 1 FROM slots LIMIT 1;
    CREATE TRIGGER sighting_deleted AFTER DELETE ON sightings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.vector; END;
    CREATE TRIGGER sighting_vector_dropped AFTER UPDATE OF vector ON sightings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.vector; END;
    CREATE TRIGGER full_embedding_deleted AFTER DELETE ON full_embeddings BEGIN
        UPDATE slots SET vector = zeroblob(length(vector)) WHERE id = old.slot; END;
    """,
]


def migratable_copy(db: sqlite3.Connection) -> sqlite3.Connection:
    """A temporary copy of a read-only database of an older format, so that it can be migrated. Closes `db`."""
    with closing(db):
        db.backup(copy := sqlite3.connect("", isolation_level=None))
    return copy


def adopt_first_frame(db: sqlite3.Connection, content: int) -> None:
    """Earlier formats indexed motion photos and some Motion JPEG as stills. Their detections become frame 0's."""
    if db.execute("UPDATE detections SET frame = 0 WHERE content = ? AND frame IS NULL", (content,)).rowcount:
        db.execute("INSERT INTO frames (content, number, checksum) VALUES (?, 0, 0)", (content,))


def still_is_unchanged(stored_rotation: int | None, rotation: int, colour_corrected: bool) -> bool:
    """Whether a still has the pixels that it had when it was indexed.

    Formats 1 and 2 stored no rotation, and read stills without colour management.
    """
    return stored_rotation == rotation or (stored_rotation is None and not rotation and not colour_corrected)


def may_mix_people(db: sqlite3.Connection, track_id: int | None) -> bool:
    """Whether a sighting is from the tracker of formats 1 and 2, which could join several people and left no vector."""
    return bool(db.execute("SELECT 1 FROM sightings WHERE id = ? AND vector IS NULL", (track_id,)).fetchone())
