-- The name of the token that it came with. It is NULL for the operator's.
ALTER TABLE conversations ADD COLUMN caller TEXT;

-- The callers' tokens. A revoked one keeps its row, so that no copy of an archive brings it back.
CREATE TABLE tokens (
  -- The SHA-256 of the token.
  hash BLOB PRIMARY KEY,
  name TEXT NOT NULL,
  created INTEGER NOT NULL,
  revoked INTEGER
) STRICT, WITHOUT ROWID;
