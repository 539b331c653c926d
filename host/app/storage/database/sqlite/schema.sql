CREATE TABLE conversations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  -- Its words are indexed under this key, so without the row the index tells nothing.
  key BLOB NOT NULL,
  agent TEXT NOT NULL,
  -- The digest of its first entry, and the number of entries in its first span.
  opening INTEGER NOT NULL,
  opening_length INTEGER NOT NULL
) STRICT;
CREATE INDEX conversations_by_opening ON conversations (opening);

CREATE TABLE entries (
  -- The conversation in the upper 32 bits, and the entry's number from 1 in the lower.
  id INTEGER PRIMARY KEY,
  -- The entry that it follows. The first follows the conversation's number 0, which is no row.
  previous INTEGER NOT NULL,
  -- From this entry to here, each follows the one numbered before it.
  run_start INTEGER NOT NULL,
  digest INTEGER NOT NULL,
  -- 0 a tool call, output or anything else; 1 the agent between calls; 2 its closing words; 3 a person.
  kind INTEGER NOT NULL,
  part INTEGER NOT NULL,
  parts INTEGER NOT NULL,
  speaker TEXT NOT NULL,
  origin TEXT NOT NULL,
  -- Milliseconds since 1970.
  sent INTEGER,
  archived INTEGER NOT NULL,
  text TEXT NOT NULL
) STRICT;
CREATE INDEX entries_by_digest ON entries (id >> 32, digest);
CREATE INDEX dialogue ON entries (id) WHERE kind >= 2;

CREATE TABLE spans (
  id INTEGER PRIMARY KEY,
  handle BLOB NOT NULL UNIQUE,
  last_entry INTEGER NOT NULL UNIQUE,
  archived INTEGER NOT NULL
) STRICT;
CREATE INDEX spans_by_age ON spans (archived, last_entry);

CREATE VIRTUAL TABLE words USING fts5 (terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii);
-- At the usual 10 percent, a full archive often spends half a second of a write on merging.
INSERT INTO words (words, rank) VALUES ('deletemerge', 30);
