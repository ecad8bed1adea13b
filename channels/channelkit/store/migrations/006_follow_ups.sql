ALTER TABLE events ADD COLUMN follow_up INTEGER NOT NULL DEFAULT 0;  -- what its `answer_in` chat is owed: see FollowUp
ALTER TABLE events ADD COLUMN trouble TEXT NOT NULL DEFAULT '';      -- why its turn gave it no answer, until that is told

UPDATE events SET follow_up = iif(state IN ('stored', 'pushed'), 2, -1) WHERE answer_in != '' AND state != 'answered';

-- Alerts that share this value have the same news. follow_ups.py repeats the expression.
CREATE INDEX events_followed ON events (
    answer_in || char(31) || state || char(31) || ifnull(holder, 0) || char(31) || follow_up || trouble || given_up || lane
) WHERE follow_up > 0;
