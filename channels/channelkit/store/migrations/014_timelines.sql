-- What Claude and people did about an event, an incident or a task. `StepRow` in store/steps.py explains the columns.
CREATE TABLE steps (
    seq         INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    session     INTEGER NOT NULL,
    turn        INTEGER NOT NULL,
    task        INTEGER NOT NULL,
    incident    INTEGER NOT NULL,
    refers_to   INTEGER NOT NULL,
    name        TEXT NOT NULL,
    text        TEXT NOT NULL,
    diff        TEXT NOT NULL,
    of_subagent INTEGER NOT NULL,
    call_id     TEXT NOT NULL,
    result      TEXT NOT NULL
);
CREATE INDEX steps_of_turn ON steps (session, turn) WHERE turn != 0;
CREATE INDEX steps_of_task ON steps (task) WHERE task != 0;
CREATE INDEX steps_of_incident ON steps (incident) WHERE incident != 0;

-- Which events and overviews each of those turns has read, and the first of its steps that came after that.
CREATE TABLE turn_inputs (
    tag     INTEGER NOT NULL,
    session INTEGER NOT NULL,
    turn    INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    PRIMARY KEY (tag, session, turn)
) WITHOUT ROWID;
CREATE INDEX turn_inputs_of_turn ON turn_inputs (session, turn);

CREATE INDEX events_of_incident ON events (incident) WHERE incident != 0;
CREATE INDEX events_of_task ON events (task) WHERE task != 0;

-- It is set once an approver has said that a failed event needs nobody any more.
ALTER TABLE events ADD COLUMN is_dismissed INTEGER NOT NULL DEFAULT 0;
-- `_FAILED` in store/failed_events.py repeats this condition.
CREATE INDEX events_failed ON events (is_critical, ended_at)
WHERE outcome IN ('unanswered', 'failed', 'interrupted', 'expired', 'unconfirmed', 'blocked')
    AND expects_answer AND (outcome != 'unanswered' OR chat != '' OR answer_in != '') AND NOT is_dismissed;

ALTER TABLE prompts ADD COLUMN reason TEXT NOT NULL DEFAULT '';
CREATE INDEX prompts_replacing ON prompts (replaces) WHERE replaces != 0;
