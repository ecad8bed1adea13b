ALTER TABLE prompts ADD COLUMN rule TEXT NOT NULL DEFAULT '';           -- what its verdict allowed for the session
ALTER TABLE prompts ADD COLUMN asked_at REAL NOT NULL DEFAULT 0;        -- by the machine's clock; format 1 has only `seq`
ALTER TABLE prompts ADD COLUMN event_id TEXT NOT NULL DEFAULT '';       -- what started its turn
ALTER TABLE prompts ADD COLUMN started_by TEXT NOT NULL DEFAULT '';     -- the same, in words
ALTER TABLE prompts ADD COLUMN through_hook INTEGER NOT NULL DEFAULT 0; -- its cards show a held hook's input
ALTER TABLE prompts ADD COLUMN reminded INTEGER NOT NULL DEFAULT 0;
ALTER TABLE prompts ADD COLUMN replaces INTEGER NOT NULL DEFAULT 0;     -- the `seq` of its request's first prompt

-- A hook's whole input, masked, as JSON. Open prompts and calls are read often, and this may be large.
CREATE TABLE inputs (
    seq   INTEGER PRIMARY KEY,  -- of its call, and then of that call's prompt
    input TEXT NOT NULL
);
