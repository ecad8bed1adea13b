ALTER TABLE events ADD COLUMN kept_until REAL NOT NULL DEFAULT 0;  -- it does not expire sooner: see Message.keep_s
