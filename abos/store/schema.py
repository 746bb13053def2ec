"""The record's tables. Migrations are numbered and only ever appended; `user_version` counts those applied.

After the last one, `detections` has a row for each box in a content. Its id is called a key, and the column `detection`
refers to it. `detection_paths` has a row for each detection under each path, and its id is the one that users see.
"""

import sqlite3

from abos_models.errors import AbosError

APPLICATION_ID = int.from_bytes(b"abos")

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
    -- The cells of sources tables. `store/rules.py` describes the columns.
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
    -- For `store/scrubbing.py`: an upgrade may have moved rows.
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
]


def is_current(db: sqlite3.Connection) -> bool:
    return db.execute("PRAGMA user_version").fetchone()[0] >= len(MIGRATIONS)


def migrate(db: sqlite3.Connection, name: str) -> None:
    version, owner = db.execute("SELECT * FROM pragma_user_version, pragma_application_id").fetchone()
    if owner != APPLICATION_ID and db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        raise AbosError(f"{name} is not an abos store")
    if version > len(MIGRATIONS):
        raise AbosError(f"{name} has format version {version}; this abos reads up to {len(MIGRATIONS)}. Update abos")
    if not version:
        db.execute("PRAGMA page_size = 8192")  # less is left over beside embeddings and pictures
        db.execute("PRAGMA journal_mode = WAL")  # so that searching goes on while indexing does
    if version < len(MIGRATIONS):
        db.execute("BEGIN IMMEDIATE")
        with db:
            (version,) = db.execute("PRAGMA user_version").fetchone()  # another command may have come first
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                for statement in script.split(";\n"):  # `executescript` would end the transaction
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {number}")
