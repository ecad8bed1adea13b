-- Times, and so every `seq`, are in the hub's steady time, which never runs backwards: see store.py.
-- In format 1, one write with the clock far ahead left `seq` ahead of the other times for good.
UPDATE events SET queued_at = seq / 1e6
WHERE state NOT IN ('seen', 'answered') AND state IN ('stored', 'pushed') AND seq / 1e6 > queued_at + 60;

ALTER TABLE prompts ADD COLUMN state TEXT NOT NULL DEFAULT 'open';
ALTER TABLE prompts ADD COLUMN actor TEXT NOT NULL DEFAULT '';  -- format 1 kept only the name
ALTER TABLE prompts ADD COLUMN cause TEXT NOT NULL DEFAULT '';  -- format 1 kept only the outcome's words
UPDATE prompts SET state = CASE WHEN final THEN 'closed' WHEN closed_at IS NULL THEN 'open' ELSE 'decided' END;
DROP INDEX prompts_live;
ALTER TABLE prompts DROP COLUMN final;
CREATE INDEX prompts_unclosed ON prompts (session) WHERE state != 'closed';

CREATE TABLE calls (
    seq         INTEGER PRIMARY KEY,
    session     INTEGER NOT NULL,
    tool_name   TEXT NOT NULL,
    fingerprint TEXT NOT NULL,                  -- of its input, to know it again when it has run
    strings     TEXT NOT NULL,                  -- JSON: the ends of its input's fields, to find it in a preview
    of_subagent INTEGER NOT NULL,
    token       TEXT NOT NULL                   -- its prompt's, once that is certain
);
