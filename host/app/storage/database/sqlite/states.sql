-- What providers saved for agents behind a bridge. Each state leaves the archive with the span that it was saved for.
CREATE TABLE states (
  -- A digest of the session, the sub-agent and the provider.
  key BLOB NOT NULL,
  -- The last entry of its span.
  last_entry INTEGER NOT NULL,
  -- The last line of the summary that was written with it.
  last_line TEXT NOT NULL,
  text TEXT NOT NULL,
  UNIQUE (key, last_line)
) STRICT;
CREATE INDEX states_by_span ON states (last_entry);
