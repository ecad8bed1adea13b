-- One row for each incident. `IncidentRow` in store/incidents.py explains the columns.
CREATE TABLE incidents (
    seq              INTEGER PRIMARY KEY,
    number           INTEGER NOT NULL UNIQUE,
    cause            TEXT NOT NULL,
    source           TEXT NOT NULL,
    name             TEXT NOT NULL,
    detail           TEXT NOT NULL,
    link             TEXT NOT NULL,
    is_run           INTEGER NOT NULL,
    reminds          INTEGER NOT NULL,
    can_recover      INTEGER NOT NULL,
    audience         TEXT NOT NULL,
    escalate_to      TEXT NOT NULL,     -- a JSON list
    escalate_after_s REAL NOT NULL,
    failing          INTEGER NOT NULL,
    unreported       INTEGER NOT NULL,
    severity         TEXT NOT NULL,
    worst_rank       INTEGER NOT NULL,
    since            REAL NOT NULL,
    quiet_since      REAL NOT NULL,
    relapses         INTEGER NOT NULL,
    ending           TEXT NOT NULL,
    ended_at         REAL NOT NULL,
    alerts           INTEGER NOT NULL,
    newest_event     INTEGER NOT NULL,
    sent_event       INTEGER NOT NULL,
    sent_at          REAL NOT NULL,
    has_unsent_news  INTEGER NOT NULL,
    answered_at      REAL NOT NULL,
    last_words       TEXT NOT NULL,     -- a JSON object
    remind_at        REAL NOT NULL,
    escalate_at      REAL NOT NULL,
    escalated        INTEGER NOT NULL,
    acknowledged_by  TEXT NOT NULL,
    muted_by         TEXT NOT NULL,
    muted_until      REAL NOT NULL,
    covered_at       REAL NOT NULL,
    covered_rank     INTEGER NOT NULL,
    due_at           REAL,              -- when something next happens to it by itself
    new_answer       TEXT NOT NULL
);
CREATE INDEX incidents_by_cause ON incidents (cause);
CREATE INDEX incidents_due ON incidents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX incidents_unresolved ON incidents (worst_rank) WHERE ending = '';
CREATE INDEX incidents_ended ON incidents (ended_at) WHERE ending != '';

-- The newest news of each part of each cause. It outlives an incident, so that a late alert is still seen to be old.
CREATE TABLE incident_parts (
    cause      TEXT NOT NULL,
    key        TEXT NOT NULL,
    state      TEXT NOT NULL,           -- failing, recovered or unreported
    position   TEXT NOT NULL,           -- `Part.order`, as a JSON list
    revision   TEXT NOT NULL,           -- a hash of `Part.revision`
    head       TEXT NOT NULL,           -- a hash of `Part.head`
    occurrence TEXT NOT NULL,
    label      TEXT NOT NULL,
    severity   TEXT NOT NULL,
    rank       INTEGER NOT NULL,
    since      REAL NOT NULL,
    changed_at REAL NOT NULL,
    heard_at   REAL NOT NULL,
    event      INTEGER NOT NULL,
    PRIMARY KEY (cause, key)
) WITHOUT ROWID;
CREATE INDEX incident_parts_failing ON incident_parts (cause, rank, since, label) WHERE state = 'failing';

-- One row for each incident that has a card in some chat. The cards themselves are in the outbox.
CREATE TABLE incident_cards (
    incident    INTEGER PRIMARY KEY,
    drawn_at    REAL NOT NULL,
    redraw_at   REAL,
    answer_chat TEXT NOT NULL,
    session     INTEGER,
    event       INTEGER NOT NULL,
    answers     TEXT NOT NULL           -- a JSON list
);
CREATE INDEX incident_cards_due ON incident_cards (redraw_at) WHERE redraw_at IS NOT NULL;

-- What each of a worker's turns cost.
CREATE TABLE costs (
    seq     INTEGER PRIMARY KEY,
    project TEXT NOT NULL,
    usd     REAL NOT NULL
);

ALTER TABLE events ADD COLUMN incident INTEGER NOT NULL DEFAULT 0;
CREATE INDEX events_waiting_in_incident ON events (incident) WHERE incident != 0 AND state IN ('stored', 'pushed');
CREATE INDEX events_ended ON events (ended_at, outcome) WHERE outcome != '';

ALTER TABLE notices ADD COLUMN silent INTEGER NOT NULL DEFAULT 0;

-- The github bridge kept its own list of the workflows that were failing. Incidents now hold that.
UPDATE notes SET value = json_remove(value, '$.failing')
WHERE bridge != '' AND key LIKE 'http%/repos/%' AND json_type(value, '$.failing') = 'object'
AND json_type(value, '$.swept') IS NOT NULL;
