ALTER TABLE chats ADD COLUMN bound_folder TEXT NOT NULL DEFAULT '';  -- format 1 tied a chat to a name alone

ALTER TABLE events ADD COLUMN tie_folder TEXT NOT NULL DEFAULT '';   -- its chat's tie when it was sent
ALTER TABLE events ADD COLUMN tie_name TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN repo TEXT NOT NULL DEFAULT '';         -- the repository that an alert is about
ALTER TABLE events ADD COLUMN cause TEXT NOT NULL DEFAULT '';        -- see Message.cause
ALTER TABLE events ADD COLUMN push_by REAL NOT NULL DEFAULT 0;       -- from then on, it waits for no turn to end
ALTER TABLE events ADD COLUMN given_up TEXT NOT NULL DEFAULT '';     -- why it ended unseen, unless its state says

DROP INDEX events_open;
ALTER TABLE events DROP COLUMN lane;
ALTER TABLE events ADD COLUMN lane TEXT AS (
    bridge || char(31) || chat || char(31) || addressed || char(31) || digest_key
    || char(31) || tie_folder || char(31) || tie_name || char(31) || repo
);
UPDATE events SET tie_name = chats.bound_session FROM chats
WHERE state IN ('stored', 'pushed') AND (chats.bridge, chats.chat) = (events.bridge, events.chat);
CREATE INDEX events_open ON events (state, lane) WHERE state NOT IN ('seen', 'answered');
CREATE INDEX events_hurried ON events (push_by) WHERE push_by > 0 AND state = 'stored';

ALTER TABLE pushes ADD COLUMN part INTEGER NOT NULL DEFAULT 0;       -- its group's number in the digest
