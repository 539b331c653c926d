-- The proxy's folds. Each leaves the archive with the span that it replaces.
CREATE TABLE folds (
  -- A digest of the session and of the messages that the fold replaces.
  prefix BLOB NOT NULL,
  -- A digest of the caller's keys.
  owner BLOB NOT NULL,
  -- The last entry of its span.
  last_entry INTEGER NOT NULL,
  -- The summary, its provider's state and how it is sent, as JSON.
  fold TEXT NOT NULL,
  UNIQUE (prefix, owner)
) STRICT;
CREATE INDEX folds_by_span ON folds (last_entry);
