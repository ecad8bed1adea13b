-- For a card that is answered by request ID: the fingerprints of the calls whose whole input it shows, with spaces
-- between them. It is empty if the card shows only Claude Code's preview.
ALTER TABLE prompts ADD COLUMN shown_calls TEXT NOT NULL DEFAULT '';

-- An approver's reply to an open card that was not a plain no. A button offers to deny the prompt with these words.
CREATE TABLE reasons (
    seq   INTEGER PRIMARY KEY,
    token TEXT NOT NULL,  -- the prompt's
    text  TEXT NOT NULL
);

-- How many events were deleted for their age without Claude ever having seen them.
CREATE TABLE aged_out (
    seq   INTEGER PRIMARY KEY,  -- when they were deleted
    count INTEGER NOT NULL
);

-- When an event became expired or unconfirmed. It is kept for `hub.keep_days` from then, so that a person can still
-- find out what was missed. It is 0 for an event that ended before this column existed, and it means
-- nothing in any other state.
ALTER TABLE events ADD COLUMN ended_at REAL NOT NULL DEFAULT 0;
