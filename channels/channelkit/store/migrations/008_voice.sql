ALTER TABLE attachments ADD COLUMN transcript TEXT NOT NULL DEFAULT '';
ALTER TABLE attachments ADD COLUMN unheard TEXT NOT NULL DEFAULT '';    -- why a voice note has no transcript
ALTER TABLE attachments ADD COLUMN to_hear INTEGER NOT NULL DEFAULT 0;  -- its event waits for one of those two
CREATE INDEX attachments_to_hear ON attachments (seq) WHERE to_hear;
