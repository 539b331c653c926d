-- A digest of its agent, its caller and its first session. It is NULL if version 1 stored the conversation.
ALTER TABLE conversations ADD COLUMN owner BLOB;

-- A conversation has several sessions if its agent forked it, or moved on to a successor.
CREATE TABLE sessions (
  -- A digest of the agent, the caller and the id.
  key BLOB NOT NULL,
  conversation INTEGER NOT NULL,
  agent TEXT NOT NULL,
  id TEXT NOT NULL,
  PRIMARY KEY (key, conversation)
) STRICT, WITHOUT ROWID;

-- A digest of the session and the sub-agent that sent it.
ALTER TABLE spans ADD COLUMN thread BLOB;

-- Digests by which a forgotten conversation is known if it goes on.
CREATE TABLE forgotten (mark BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Each row stands for a deletion since the file was last rewritten. Version 1 kept no record of those.
CREATE TABLE deletions (id INTEGER PRIMARY KEY) STRICT;
INSERT INTO deletions SELECT 1 WHERE EXISTS (SELECT * FROM sqlite_sequence);
