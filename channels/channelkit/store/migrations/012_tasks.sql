-- One row for each task. `TaskRow` in store/tasks.py explains the columns.
CREATE TABLE tasks (
    seq            INTEGER PRIMARY KEY,
    number         INTEGER NOT NULL UNIQUE,
    project        TEXT NOT NULL,
    purpose        TEXT NOT NULL,
    mode           TEXT NOT NULL,
    title          TEXT NOT NULL,
    config_folder  TEXT NOT NULL,
    used_at        REAL NOT NULL,
    is_current     INTEGER NOT NULL DEFAULT 1,
    lane           TEXT NOT NULL DEFAULT '',
    has_own_mode   INTEGER NOT NULL DEFAULT 0,
    is_critical    INTEGER NOT NULL DEFAULT 0,
    audience       TEXT NOT NULL DEFAULT '',
    source         TEXT NOT NULL DEFAULT '',
    cause          TEXT NOT NULL DEFAULT '',
    incident       INTEGER NOT NULL DEFAULT 0,
    retries        INTEGER NOT NULL DEFAULT 0,
    session        INTEGER NOT NULL DEFAULT 0,
    conversation   TEXT NOT NULL DEFAULT '',
    model          TEXT NOT NULL DEFAULT '',
    cost_usd       REAL NOT NULL DEFAULT 0,
    terminal       TEXT NOT NULL DEFAULT '[]',  -- a JSON list
    folder         TEXT NOT NULL DEFAULT '',
    repo           TEXT NOT NULL DEFAULT '',
    named_sha      TEXT NOT NULL DEFAULT '',
    named_branch   TEXT NOT NULL DEFAULT '',
    copy           TEXT NOT NULL DEFAULT '',
    base           TEXT NOT NULL DEFAULT '',
    branch         TEXT NOT NULL DEFAULT '',
    merges_into    TEXT NOT NULL DEFAULT '',
    checked_tree   TEXT NOT NULL DEFAULT '',
    checked_with   TEXT NOT NULL DEFAULT '',
    checked_beside TEXT NOT NULL DEFAULT '',
    check_passed   INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX tasks_by_purpose ON tasks (project, purpose) WHERE is_current;
CREATE INDEX tasks_by_lane ON tasks (lane) WHERE lane != '';

-- One row for each commit that a task has offered for review. `ChangeRow` explains the columns.
CREATE TABLE changes (
    seq         INTEGER PRIMARY KEY,
    task        INTEGER NOT NULL,
    session     INTEGER NOT NULL,
    base        TEXT NOT NULL,
    tree        TEXT NOT NULL,
    sha         TEXT NOT NULL,
    message     TEXT NOT NULL,
    files       TEXT NOT NULL,
    warnings    TEXT NOT NULL,              -- a JSON list
    command     TEXT NOT NULL,
    verdict     TEXT NOT NULL,
    patch       TEXT NOT NULL,
    aim         TEXT NOT NULL,
    merges_into TEXT NOT NULL,
    remote      TEXT NOT NULL,
    branch      TEXT NOT NULL,
    problem     TEXT NOT NULL,
    state       TEXT NOT NULL,
    token       TEXT NOT NULL,
    results     TEXT NOT NULL               -- a JSON object
);
CREATE INDEX changes_by_task ON changes (task);
CREATE INDEX changes_by_sha ON changes (sha);
CREATE INDEX changes_given_up ON changes (state) WHERE state IN ('discarded', 'replaced', 'expired') AND problem != '';
CREATE INDEX changes_undecided ON changes (state) WHERE state IN ('open', 'pushing');

-- The diff that a change's card shows. It is large, and is deleted once the change has been decided.
CREATE TABLE change_diffs (
    seq  INTEGER PRIMARY KEY,
    diff TEXT NOT NULL
);

-- The name under which each admitted person last wrote, so that a group can be told whose approval it waits for.
CREATE TABLE names (
    bridge TEXT NOT NULL,
    sender TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (bridge, sender)
) WITHOUT ROWID;

ALTER TABLE incidents ADD COLUMN workflow TEXT NOT NULL DEFAULT '';
ALTER TABLE chats ADD COLUMN prefers_task INTEGER NOT NULL DEFAULT 0;

ALTER TABLE events ADD COLUMN task INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN mode TEXT NOT NULL DEFAULT '';
DROP INDEX events_open;
ALTER TABLE events DROP COLUMN lane;
-- EventRow.lane repeats this expression.
ALTER TABLE events ADD COLUMN lane TEXT AS (
    bridge || char(31) || chat || char(31) || addressed || char(31) || digest_key
    || char(31) || tie_folder || char(31) || tie_name || char(31) || repo || char(31) || mode
    || char(31) || ifnull(wanted, 0) || char(31) || (pinned_at > 0) || char(31) || caller_waits || char(31) || task
);
CREATE INDEX events_open ON events (state, lane) WHERE state NOT IN ('seen', 'answered');
CREATE INDEX events_waiting_for_task ON events (task) WHERE task != 0 AND state IN ('stored', 'pushed');

-- Each project had one conversation for everybody. It becomes a task, which `channelkit resume` can open, and which
-- replies to its messages continue.
INSERT INTO tasks (seq, number, project, purpose, mode, title, config_folder, used_at, is_current, conversation, model)
SELECT number, number, project, 'earlier', 'ask',
    'The conversation from before each chat had its own', 'workers/' || project, at, 0, conversation, model
FROM (
    SELECT row_number() OVER (ORDER BY key) AS number, substr(key, 8) AS project,
        json_extract(value, '$.conversation') AS conversation, ifnull(json_extract(value, '$.model'), '') AS model,
        CAST(strftime('%s', 'now') AS REAL) AS at
    FROM notes WHERE bridge = '' AND key LIKE 'worker %' AND json_extract(value, '$.conversation') != ''
);
UPDATE notes SET value = json_remove(value, '$.conversation', '$.model') WHERE bridge = '' AND key LIKE 'worker %';
UPDATE sessions SET memory = json_set(memory, '$.task', tasks.seq)
FROM tasks WHERE tasks.project = json_extract(memory, '$.worker');
