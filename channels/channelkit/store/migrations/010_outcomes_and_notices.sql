-- What people are still owed, and what they have been told. The modules of notices/ define the reasons.
CREATE TABLE notices (
    subject     BLOB NOT NULL,               -- an event's `seq`, or a text that says what else it is about
    reason      TEXT NOT NULL,
    audience    TEXT NOT NULL,               -- <bridge>:<chat>, or a group such as the approvers
    due_at      REAL NOT NULL,
    is_critical INTEGER NOT NULL DEFAULT 0,
    sent_at     REAL,                        -- when the outbox accepted it
    -- The rest is empty for a notice that is put into words only when it is due.
    seq         INTEGER NOT NULL DEFAULT 0,  -- its place in the order
    text        TEXT NOT NULL DEFAULT '',
    gate        TEXT NOT NULL DEFAULT '',    -- becomes `audience` in the outbox
    session     INTEGER,                     -- the session that it is about
    topic       TEXT NOT NULL DEFAULT '',
    buttons     TEXT NOT NULL DEFAULT '[]',
    PRIMARY KEY (subject, reason, audience)
) WITHOUT ROWID;
CREATE INDEX notices_owed ON notices (audience, reason, is_critical, due_at) WHERE sent_at IS NULL;

ALTER TABLE events ADD COLUMN outcome TEXT NOT NULL DEFAULT '';           -- how it ended: see Outcome
ALTER TABLE events ADD COLUMN outcome_detail TEXT NOT NULL DEFAULT '';    -- see EventRow
ALTER TABLE events ADD COLUMN audience TEXT NOT NULL DEFAULT '';          -- who gets notices about it
ALTER TABLE events ADD COLUMN is_critical INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN expects_answer INTEGER NOT NULL DEFAULT 1;
ALTER TABLE events ADD COLUMN moves_chat INTEGER NOT NULL DEFAULT 1;      -- the chat's next message follows it
ALTER TABLE events ADD COLUMN caller_waits INTEGER NOT NULL DEFAULT 0;    -- a script has waited for its answer
ALTER TABLE events ADD COLUMN caller_seen_at REAL NOT NULL DEFAULT 0;     -- when that script last showed itself
ALTER TABLE events ADD COLUMN pinned_at REAL NOT NULL DEFAULT 0;          -- see Destination

ALTER TABLE answers ADD COLUMN is_final_text INTEGER NOT NULL DEFAULT 0;  -- and not a call of the `reply` tool
ALTER TABLE sessions ADD COLUMN ended_at REAL NOT NULL DEFAULT 0;
ALTER TABLE calls ADD COLUMN asked_at REAL NOT NULL DEFAULT 0;            -- before its `seq`, if no hub ran at the time
UPDATE calls SET asked_at = seq / 1e6;

-- The last moment that the earlier format knows of. It stands for the times that were not kept.
CREATE TEMP TABLE upgrade AS SELECT max(
    ifnull((SELECT json_extract(value, '$[0]') FROM notes WHERE bridge = '' AND key = 'clock'), 0),
    ifnull((SELECT max(seq) FROM events), 0) / 1e6,
    ifnull((SELECT max(seq) FROM outbox), 0) / 1e6
) AS at;
UPDATE sessions SET ended_at = (SELECT at FROM upgrade) WHERE ended;

-- Format 1 kept only that a turn was open. Its audience is not known, so it is private.
UPDATE sessions SET memory = json_set(json_remove(memory, '$.turn_open'), '$.turn', json_object(
    'phase', 'unsure', 'private', json('true'), 'typed_in_queue', json('true'),
    'began_at', (SELECT at FROM upgrade), 'before', json_object('is_current', json('false'))
)) WHERE json_extract(memory, '$.turn_open');

-- Format 1 kept only the words of a prompt that the terminal had answered.
UPDATE prompts SET cause = CASE
    WHEN outcome LIKE 'allowed at the terminal%' OR outcome LIKE 'answered at the terminal%' THEN 'ran'
    WHEN outcome LIKE 'denied or interrupted at the terminal%' OR outcome LIKE 'dismissed at the terminal%' THEN 'not_run'
    ELSE '' END
WHERE cause = '' AND state = 'closed';

-- The events that an open session may still be working on. The hub gives those their outcomes.
CREATE TEMP TABLE in_hand AS
SELECT events.seq FROM events JOIN sessions ON sessions.seq = holder AND NOT ended
LEFT JOIN pushes ON pushes.seq = events.seq AND pushes.session = holder
WHERE state IN ('seen', 'answered') AND CASE
    WHEN NOT ifnull(json_extract(memory, '$.has_hooks'), 0) THEN state = 'seen'
    ELSE instr(
        iif(json_extract(memory, '$.turn.phase') != 'idle', ifnull(json_extract(memory, '$.turn.inputs'), ''), '')
        || ifnull(json_extract(memory, '$.turn.endings'), ''),
        iif(digest, printf('"d%x"', digest), printf('"e%x"', events.seq))
    ) END;
CREATE INDEX temp.in_hand_by_seq ON in_hand (seq);

-- How the turn that took each alert ended. An overview had one row for all of its alerts.
CREATE TEMP TABLE ended AS
SELECT events.seq, endings.seq AS tag, max(at) AS at, text, failure, silence FROM (
    SELECT seq, seq AS tag FROM endings
    UNION ALL SELECT pushes.seq, digest FROM endings JOIN pushes ON digest = endings.seq
) AS covered JOIN endings ON endings.seq = tag JOIN events ON events.seq = covered.seq
WHERE at >= queued_at AND state IN ('seen', 'answered') GROUP BY events.seq;
CREATE INDEX temp.ended_by_seq ON ended (seq);

-- A final text that a script could read becomes the alert's answer. Its tag's `seq` is free among replies.
INSERT OR REPLACE INTO replies SELECT tag, text FROM ended WHERE text != '' GROUP BY tag;
INSERT INTO answers SELECT seq, tag, 1 FROM ended WHERE text != '' AND seq NOT IN (SELECT seq FROM answers);
UPDATE events SET state = 'answered' WHERE seq IN (SELECT seq FROM answers WHERE is_final_text);

UPDATE events SET
    audience = CASE
        WHEN answer_in != '' THEN iif(follow_up != 0, answer_in, '')
        WHEN chat != '' THEN iif(attention > 0, bridge || ':' || chat, '')
        WHEN state IN ('stored', 'pushed') AND (push_by = 0 OR push_by > queued_at) THEN 'approvers'
        ELSE '' END,
    is_critical = lower(ifnull(json_extract(meta, '$.severity'), '')) = 'critical',
    expects_answer = chat = '' OR answer_in != '' OR attention > 0 OR state NOT IN ('stored', 'pushed'),
    moves_chat = json_extract(meta, '$.reaction') IS NULL AND json_extract(meta, '$.edited') IS NULL,
    caller_waits = chat = '' AND push_by > queued_at,
    outcome = CASE
        WHEN state IN ('stored', 'pushed') OR seq IN (SELECT seq FROM in_hand) THEN ''
        WHEN state IN ('expired', 'unconfirmed') THEN CASE given_up
            WHEN '' THEN state WHEN 'sender_removed' THEN 'revoked' WHEN 'resolved' THEN 'superseded' ELSE given_up END
        WHEN state = 'answered' THEN 'answered'
        WHEN json_extract(meta, '$.reaction') IS NOT NULL OR bot THEN 'read'
        ELSE 'unanswered' END,
    seen_at = iif(state IN ('seen', 'answered'), ifnull(seen_at, queued_at), seen_at),
    ended_at = iif(state IN ('seen', 'answered'), ifnull(seen_at, queued_at), ended_at);

UPDATE events SET
    outcome = CASE
        WHEN failure LIKE 'Claude has stopped, as % asked.' THEN 'stopped'
        WHEN failure != '' THEN 'failed'
        WHEN silence = '' THEN 'interrupted'
        ELSE outcome END,
    outcome_detail = CASE
        WHEN failure LIKE 'Claude has stopped, as % asked.' THEN substr(failure, 24, length(failure) - 30)
        WHEN failure != '' THEN substr(failure, 36, length(failure) - 36)
        WHEN outcome = 'unanswered' AND silence LIKE '%stays in the terminal.' THEN 'withheld'
        WHEN outcome = 'unanswered' AND silence != '' THEN 'silent'
        ELSE '' END
FROM ended WHERE ended.seq = events.seq AND outcome != '';

-- `attention` was 1 for a message whose sender waited, and 2 once they had been told that. `follow_up` was 1 for an
-- alert that had yet to be announced, 2 if its chat was owed word of it, and 3 once that had been told that it waits.
INSERT INTO notices (subject, reason, audience, due_at, is_critical, sent_at)
SELECT seq, reason, audience, due_at, is_critical, iif(was_told AND reason LIKE '%_waiting', due_at, NULL) FROM (
    SELECT seq, audience, is_critical, attention = 2 OR follow_up = 3 AS was_told,
        iif(chat != '' AND answer_in = '', 'message', 'alert') || CASE
            WHEN follow_up = 1 THEN '_arrived'
            WHEN state IN ('stored', 'pushed') THEN '_waiting'
            WHEN trouble LIKE '%could not be sent here.' THEN '_answer_not_sent'
            WHEN outcome IN ('', 'unanswered', 'interrupted') THEN '_unanswered'
            ELSE '_ended' END AS reason,
        CASE
            WHEN follow_up = 1 OR outcome != '' THEN queued_at
            WHEN state IN ('stored', 'pushed') THEN queued_at + iif(attention > 0, 3, 60)
            ELSE ifnull(seen_at, queued_at) + iif(attention > 0, 120, 600) END AS due_at
    FROM events
    WHERE audience != '' AND (attention > 0 OR follow_up > 0 OR audience = 'approvers')
    AND outcome != 'superseded' AND NOT (outcome = 'cancelled' AND attention = 0)
    AND NOT (outcome IN ('answered', 'read') AND follow_up != 1 AND trouble = '')
);
INSERT INTO notices (subject, reason, audience, due_at, is_critical)
SELECT seq, 'alert_waiting', audience, queued_at + 60, is_critical FROM events
WHERE follow_up = 1 AND audience != '' AND state IN ('stored', 'pushed');

-- Away mode and refusals kept their own records of what had been told.
INSERT INTO notices (subject, reason, audience, due_at, sent_at)
SELECT 'session ' || seq, iif(said LIKE 'Away mode is on%', 'away_on', 'away_unconfirmed'), chat_id, at, at FROM upgrade, (
    SELECT seq, json_extract(memory, '$.away.said') AS said,
        json_extract(memory, '$.away.bridge') || ':' || json_extract(memory, '$.away.chat') AS chat_id
    FROM sessions WHERE NOT ended
) WHERE said != '';
INSERT OR IGNORE INTO notices (subject, reason, audience, due_at, sent_at)
SELECT json_extract(tally.value, '$.bridge') || ' ' || json_extract(tally.value, '$.what'), 'refusal', 'every approver',
    json_extract(tally.value, '$.first') + 60, nullif(json_extract(tally.value, '$.told_at'), 0)
FROM notes, json_each(notes.value) AS tally WHERE notes.bridge = '' AND notes.key = 'refusals';
UPDATE notes SET value = (SELECT json_group_array(json_remove(tally.value, '$.told_at')) FROM json_each(notes.value) AS tally)
WHERE bridge = '' AND key = 'refusals';

DROP TABLE temp.upgrade;
DROP TABLE temp.in_hand;
DROP TABLE temp.ended;
DROP TABLE endings;
DROP INDEX events_followed;
DROP INDEX events_watched;
DROP INDEX events_open;
ALTER TABLE events DROP COLUMN attention;
ALTER TABLE events DROP COLUMN follow_up;
ALTER TABLE events DROP COLUMN trouble;
ALTER TABLE events DROP COLUMN given_up;
ALTER TABLE events DROP COLUMN lane;
-- EventRow.lane repeats this expression.
ALTER TABLE events ADD COLUMN lane TEXT AS (
    bridge || char(31) || chat || char(31) || addressed || char(31) || digest_key
    || char(31) || tie_folder || char(31) || tie_name || char(31) || repo
    || char(31) || ifnull(wanted, 0) || char(31) || (pinned_at > 0) || char(31) || caller_waits
);
CREATE INDEX events_open ON events (state, lane) WHERE state NOT IN ('seen', 'answered');
CREATE INDEX events_in_hand ON events (holder, seen_at) WHERE outcome = '' AND state IN ('seen', 'answered');
CREATE INDEX events_asked ON events (holder) WHERE caller_waits AND outcome = '' AND state != 'stored';
CREATE INDEX events_awaited ON events (bridge, chat, state)
WHERE chat != '' AND expects_answer AND outcome = '' AND state IN ('pushed', 'seen');
CREATE INDEX events_by_message ON events (bridge, chat, message_id) WHERE chat != '';
CREATE INDEX outbox_by_origin ON outbox (bridge, seq, address, chat, session) WHERE session IS NOT NULL;

CREATE TABLE outcome_counts (
    outcome TEXT PRIMARY KEY,
    n       INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO outcome_counts SELECT outcome, count(*) FROM events WHERE outcome != '' GROUP BY outcome;
CREATE TRIGGER count_outcome_of_new AFTER INSERT ON events WHEN new.outcome != '' BEGIN
    INSERT INTO outcome_counts VALUES (new.outcome, 1) ON CONFLICT (outcome) DO UPDATE SET n = n + 1;
END;
CREATE TRIGGER count_outcome AFTER UPDATE OF outcome ON events WHEN new.outcome != old.outcome BEGIN
    INSERT INTO outcome_counts SELECT new.outcome, 1 WHERE new.outcome != '' ON CONFLICT (outcome) DO UPDATE SET n = n + 1;
    UPDATE outcome_counts SET n = n - 1 WHERE outcome = old.outcome;
END;
CREATE TRIGGER forget_deleted AFTER DELETE ON events BEGIN
    UPDATE outcome_counts SET n = n - 1 WHERE outcome = old.outcome;
    DELETE FROM notices WHERE subject = +old.seq;  -- The plus sign lets SQLite use the key.
END;
