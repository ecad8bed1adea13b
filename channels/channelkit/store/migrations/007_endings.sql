-- How the turn that took an alert ended, for a script that waits.
CREATE TABLE endings (
    seq     INTEGER PRIMARY KEY,  -- of the event or the digest
    at      REAL NOT NULL,
    text    TEXT NOT NULL,        -- the final text, if its sender may read it
    failure TEXT NOT NULL,        -- why the turn was cut short
    silence TEXT NOT NULL         -- why there is no text
);
