-- The summaries that were committed. Each leaves the archive with the span that it replaced.
CREATE TABLE summaries (
  -- The id of its compaction in the history.
  id TEXT PRIMARY KEY,
  -- The last entry of the span before, or 0.
  after_entry INTEGER NOT NULL,
  -- The last entry of its span.
  last_entry INTEGER NOT NULL,
  text TEXT NOT NULL
) STRICT;
CREATE INDEX summaries_by_span ON summaries (last_entry);
