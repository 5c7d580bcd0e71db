"""The database's schema. MIGRATIONS[n] takes version n to n + 1; a released one never changes."""

from tuner.store.restamped import RESTAMPED

APPLICATION_ID = 0x4B56_5475

_VERSION_1 = """
CREATE TABLE setups (
    id INTEGER PRIMARY KEY,
    kernel TEXT NOT NULL, problem TEXT NOT NULL, fingerprint TEXT NOT NULL, compiler TEXT NOT NULL,
    driver TEXT NOT NULL, gpu TEXT NOT NULL, arch TEXT NOT NULL, sm_count INTEGER NOT NULL, mig TEXT NOT NULL,
    work REAL NOT NULL, unit TEXT NOT NULL, warm_cache INTEGER NOT NULL,
    UNIQUE (kernel, problem, fingerprint, compiler, driver, gpu, arch, sm_count, mig, work, unit, warm_cache)
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups,
    kind TEXT NOT NULL, command TEXT NOT NULL, started TEXT NOT NULL, status TEXT NOT NULL, seconds REAL,
    search TEXT NOT NULL, whole_space INTEGER NOT NULL, uid TEXT NOT NULL
);
CREATE TABLE trials (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, status TEXT NOT NULL, stage TEXT NOT NULL, reason TEXT NOT NULL,
    time_ns REAL, samples_ns TEXT NOT NULL, registers INTEGER, shared_bytes INTEGER NOT NULL,
    clock_mhz INTEGER, throttle TEXT NOT NULL, disturbed INTEGER NOT NULL, place INTEGER, tied INTEGER NOT NULL
);
CREATE INDEX trials_by_variant ON trials (setup, variant);
CREATE INDEX trials_by_run ON trials (run, place);
CREATE TABLE profiles (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, metrics TEXT NOT NULL, report TEXT NOT NULL
);
CREATE TABLE energies (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, time_ns REAL NOT NULL, seconds REAL NOT NULL, watts REAL, joules REAL, reason TEXT NOT NULL,
    clock_mhz INTEGER, throttle TEXT NOT NULL, place INTEGER
);
CREATE TABLE baselines (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    name TEXT NOT NULL, cpu TEXT NOT NULL, cores INTEGER NOT NULL, problem TEXT NOT NULL,
    throughput REAL, time_ns REAL, watts REAL, reason TEXT NOT NULL
);
CREATE TABLE transfers (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, chunk_bytes INTEGER NOT NULL, streams INTEGER NOT NULL,
    time_ns REAL NOT NULL, duplex_ns REAL NOT NULL
);
CREATE TABLE imported_launches (
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL, file TEXT NOT NULL, name TEXT NOT NULL, gpu TEXT NOT NULL,
    metrics TEXT NOT NULL
);

-- The last word on each variant. A comparison counts only when it finds a fault.
CREATE VIEW standings AS
SELECT * FROM trials WHERE id IN (
    SELECT max(id) FROM trials WHERE stage != 'bench' OR status IN ('wrong', 'stray_write') GROUP BY setup, variant
);

-- The fastest winner since the last finals of a whole space, those included. Before any such finals, the winner of
-- a part of the space counts only if nothing is clearly faster.
CREATE VIEW champions AS
SELECT setup, id, min(time_ns) AS time_ns FROM standings AS winner
WHERE place = 1 AND coalesce(
    id >= (
        SELECT max(trials.id) FROM runs JOIN trials ON trials.run = runs.id
        WHERE runs.setup = winner.setup AND whole_space AND trials.place = 1
    ),
    time_ns <= 1.05 * (SELECT min(time_ns) FROM standings WHERE setup = winner.setup AND status = 'ok')
)
GROUP BY setup;

-- The variants that work: the champion, then the rest by time.
CREATE VIEW rankings AS
SELECT *, row_number() OVER (PARTITION BY setup ORDER BY id NOT IN (SELECT id FROM champions), time_ns) AS rank
FROM standings WHERE status = 'ok';

CREATE VIEW best_configs AS
SELECT kernel, problem, arch, gpu, variant, throughput, unit, time_ns, shared_bytes, fingerprint, run FROM (
    SELECT *, work * 1e9 / time_ns AS throughput,
           row_number() OVER (
               PARTITION BY kernel, problem, arch ORDER BY warm_cache, place IS NOT 1, started DESC, run DESC
           ) AS recency
    FROM rankings JOIN setups ON setups.id = rankings.setup JOIN runs ON runs.id = rankings.run WHERE rank = 1
) WHERE recency = 1;
"""

# A setup gains its inputs. SQLite cannot alter a UNIQUE constraint, so that table is made anew.
_VERSION_2 = """
CREATE TEMP TABLE setups_1 AS SELECT * FROM setups;
DROP TABLE setups;
CREATE TABLE setups (
    id INTEGER PRIMARY KEY,
    kernel TEXT NOT NULL, problem TEXT NOT NULL, fingerprint TEXT NOT NULL, compiler TEXT NOT NULL,
    driver TEXT NOT NULL, gpu TEXT NOT NULL, arch TEXT NOT NULL, sm_count INTEGER NOT NULL, mig TEXT NOT NULL,
    work REAL NOT NULL, unit TEXT NOT NULL, warm_cache INTEGER NOT NULL, inputs TEXT NOT NULL DEFAULT '',
    UNIQUE (kernel, problem, fingerprint, compiler, driver, gpu, arch, sm_count, mig, work, unit, warm_cache, inputs)
);
INSERT INTO setups SELECT *, '' FROM setups_1;
DROP TABLE setups_1;
ALTER TABLE trials ADD COLUMN digest TEXT NOT NULL DEFAULT '';
ALTER TABLE trials ADD COLUMN sanitized INTEGER NOT NULL DEFAULT 0;
ALTER TABLE trials ADD COLUMN measured TEXT NOT NULL DEFAULT '';
CREATE TABLE alignments (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, argument TEXT NOT NULL, bytes INTEGER NOT NULL
);
"""

_VERSION_3 = """
ALTER TABLE profiles ADD COLUMN launches TEXT NOT NULL DEFAULT '[]';
ALTER TABLE baselines ADD COLUMN library TEXT NOT NULL DEFAULT '';
CREATE TABLE definitions (run INTEGER PRIMARY KEY REFERENCES runs, definition TEXT NOT NULL);
"""

# A setup gains its timing method, and so is made anew again. Profiles gain their lines.
_VERSION_4 = """
CREATE TEMP TABLE setups_3 AS SELECT * FROM setups;
DROP TABLE setups;
CREATE TABLE setups (
    id INTEGER PRIMARY KEY,
    kernel TEXT NOT NULL, problem TEXT NOT NULL, fingerprint TEXT NOT NULL, compiler TEXT NOT NULL,
    driver TEXT NOT NULL, gpu TEXT NOT NULL, arch TEXT NOT NULL, sm_count INTEGER NOT NULL, mig TEXT NOT NULL,
    work REAL NOT NULL, unit TEXT NOT NULL, warm_cache INTEGER NOT NULL, inputs TEXT NOT NULL DEFAULT '',
    timing TEXT NOT NULL DEFAULT 'events',
    UNIQUE (
        kernel, problem, fingerprint, compiler, driver, gpu, arch, sm_count, mig, work, unit, warm_cache, inputs, timing
    )
);
INSERT INTO setups SELECT *, 'events' FROM setups_3;
DROP TABLE setups_3;
ALTER TABLE profiles ADD COLUMN lines TEXT NOT NULL DEFAULT '[]';
ALTER TABLE profiles ADD COLUMN origin TEXT NOT NULL DEFAULT 'counters';
ALTER TABLE imported_launches ADD COLUMN lines TEXT NOT NULL DEFAULT '[]';
"""

_VERSION_5 = """
CREATE TABLE workload_files (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    path TEXT NOT NULL, digest TEXT NOT NULL
);
ALTER TABLE runs ADD COLUMN limits TEXT NOT NULL DEFAULT '';
"""

# A setup that has its later twin already is left as it is.
_VERSION_6 = "".join(
    f"UPDATE OR IGNORE setups SET fingerprint = '{new}' WHERE fingerprint = '{old}';\n"
    for old, new in RESTAMPED.items()
)

# connection.py supplies the function.
_VERSION_7 = "UPDATE definitions SET definition = migrated_kernel(definition)"

# Objectives other than time. The view `champions` shows the winner that was stored, and chooses none itself.
_VERSION_8 = """
CREATE TABLE scores (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, objective TEXT NOT NULL, value REAL NOT NULL, higher_is_better INTEGER NOT NULL,
    ranks INTEGER NOT NULL, time_ns REAL
);
CREATE TABLE winners (setup INTEGER PRIMARY KEY REFERENCES setups, variant TEXT NOT NULL, objective TEXT NOT NULL);
INSERT INTO winners SELECT champions.setup, variant, 'time' FROM champions JOIN trials USING (id);
DROP VIEW champions;
CREATE VIEW champions AS
SELECT setup, id, time_ns, objective FROM winners JOIN standings USING (setup, variant) WHERE status = 'ok';
"""

# A decorated function looks up one shape among thousands.
_VERSION_9 = """
CREATE INDEX runs_by_setup ON runs (setup);
CREATE INDEX alignments_by_setup ON alignments (setup);
"""

_VERSION_10 = "ALTER TABLE trials ADD COLUMN compiler TEXT NOT NULL DEFAULT ''"

_VERSION_11 = """
CREATE TABLE surveys (id INTEGER PRIMARY KEY, started TEXT NOT NULL, command TEXT NOT NULL, survey TEXT NOT NULL);
"""

_VERSION_12 = """
CREATE TABLE crossovers (
    id INTEGER PRIMARY KEY, setup INTEGER NOT NULL REFERENCES setups, run INTEGER NOT NULL REFERENCES runs,
    variant TEXT NOT NULL, rival TEXT NOT NULL, problem TEXT NOT NULL, ratio REAL NOT NULL
);
"""

MIGRATIONS = (
    _VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4, _VERSION_5, _VERSION_6, _VERSION_7, _VERSION_8, _VERSION_9,
    _VERSION_10, _VERSION_11, _VERSION_12,
)  # fmt: skip
