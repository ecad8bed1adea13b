-- `ChatTable.private_chats` explains these two columns.
ALTER TABLE chats ADD COLUMN heard_at REAL NOT NULL DEFAULT 0;
ALTER TABLE chats ADD COLUMN is_shared INTEGER NOT NULL DEFAULT 0;
CREATE INDEX chats_in_private ON chats (bridge, sender) WHERE room = '';

-- `EventRow.awaits_apps` explains this column.
ALTER TABLE events ADD COLUMN awaits_apps INTEGER NOT NULL DEFAULT 0;
DROP INDEX events_open;
ALTER TABLE events DROP COLUMN lane;
-- EventRow.lane repeats this expression.
ALTER TABLE events ADD COLUMN lane TEXT AS (
    bridge || char(31) || chat || char(31) || addressed || char(31) || digest_key
    || char(31) || tie_folder || char(31) || tie_name || char(31) || repo || char(31) || mode
    || char(31) || ifnull(wanted, 0) || char(31) || (pinned_at > 0) || char(31) || caller_waits || char(31) || task
    || char(31) || (awaits_apps > 0)
);
CREATE INDEX events_open ON events (state, lane) WHERE state NOT IN ('seen', 'answered');
CREATE INDEX events_awaiting_apps ON events (bridge, chat, digest_key) WHERE awaits_apps > 0;

ALTER TABLE incidents ADD COLUMN newest_words TEXT NOT NULL DEFAULT '';
ALTER TABLE incidents ADD COLUMN sent_rank INTEGER;
UPDATE incidents SET sent_rank = worst_rank;
ALTER TABLE incident_parts ADD COLUMN passed_rank INTEGER;
UPDATE incident_parts SET passed_rank = rank;
-- `_RANK_FOR_CLAUDE` in store/incidents.py repeats this expression.
CREATE INDEX incident_parts_passed ON incident_parts (cause, max(rank, passed_rank))
    WHERE state = 'failing' AND passed_rank IS NOT NULL;

-- The bad news in each alert that the apps' filters have yet to pass. The row is written just before its event.
CREATE TABLE undecided_alerts (
    seq     INTEGER PRIMARY KEY REFERENCES events ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED,
    failure TEXT NOT NULL
);

-- The events whose outcome the apps have yet to be given. `OwedOutcome` in store/owed_outcomes.py explains the columns.
CREATE TABLE owed_outcomes (
    seq   INTEGER PRIMARY KEY,
    event INTEGER NOT NULL UNIQUE REFERENCES events ON DELETE CASCADE,
    tries INTEGER NOT NULL DEFAULT 0
);
