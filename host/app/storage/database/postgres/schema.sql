-- The tables up to `tokens` are those of the SQLite file, whose schema explains their columns.
CREATE TABLE conversations (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  key bytea NOT NULL,
  agent text NOT NULL,
  opening bigint NOT NULL,
  opening_length bigint NOT NULL,
  owner bytea,
  caller text
);
CREATE INDEX ON conversations (opening);
CREATE INDEX ON conversations (key);

CREATE TABLE entries (
  id bigint PRIMARY KEY,
  previous bigint NOT NULL,
  run_start bigint NOT NULL,
  digest bigint NOT NULL,
  kind bigint NOT NULL,
  part bigint NOT NULL,
  parts bigint NOT NULL,
  speaker text NOT NULL,
  origin text NOT NULL,
  sent bigint,
  archived bigint NOT NULL,
  text text NOT NULL
);
CREATE INDEX ON entries ((id >> 32), digest);
CREATE INDEX ON entries (id) WHERE kind >= 2;

CREATE TABLE spans (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  handle bytea NOT NULL UNIQUE,
  last_entry bigint NOT NULL UNIQUE,
  archived bigint NOT NULL,
  thread bytea
);
CREATE INDEX ON spans (archived, last_entry);

CREATE TABLE sessions (
  key bytea NOT NULL,
  conversation bigint NOT NULL,
  agent text NOT NULL,
  id text NOT NULL,
  PRIMARY KEY (key, conversation)
);
CREATE INDEX ON sessions (conversation);

CREATE TABLE forgotten (mark bytea PRIMARY KEY);

-- SQLite numbers all rows in a column `rowid`, which shared queries use to find the latest.
CREATE TABLE folds (
  rowid bigint GENERATED ALWAYS AS IDENTITY,
  prefix bytea NOT NULL,
  owner bytea NOT NULL,
  last_entry bigint NOT NULL,
  fold text NOT NULL,
  PRIMARY KEY (prefix, owner)
);
CREATE INDEX ON folds (last_entry);

CREATE TABLE states (
  rowid bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  key bytea NOT NULL,
  last_entry bigint NOT NULL,
  last_line text NOT NULL,
  text text NOT NULL
);
CREATE INDEX ON states (key);
CREATE INDEX ON states (last_entry);

CREATE TABLE summaries (
  id text PRIMARY KEY,
  after_entry bigint NOT NULL,
  last_entry bigint NOT NULL,
  text text NOT NULL
);
CREATE INDEX ON summaries (last_entry);

CREATE TABLE tokens (
  hash bytea PRIMARY KEY,
  name text NOT NULL,
  created bigint NOT NULL,
  revoked bigint
);

-- The index of words. A row lists entries that have the token, and the rows of one token do not overlap.
-- GIN would have to read every entry with a common word to find the latest ones.
CREATE TABLE words (
  conversation bigint NOT NULL,
  token bigint NOT NULL,
  first_number integer NOT NULL,
  last_number integer NOT NULL,
  numbers integer[] NOT NULL,
  PRIMARY KEY (conversation, token, first_number)
);

-- Summaries that one replica has written ahead, for any other to commit.
CREATE TABLE prepared (
  -- A digest of the prefix that it replaces, or of its thread if it is a bridge's.
  key bytea NOT NULL,
  -- A digest of the keys that the proxy's caller sent.
  owner bytea NOT NULL,
  -- These say whose it is, for `forget`.
  session_key bytea NOT NULL,
  session_mark bytea,
  agent text NOT NULL,
  session text,
  caller text,
  written bigint NOT NULL,
  -- What it is a summary of, as JSON.
  subject text NOT NULL,
  -- The summary as JSON, until it is committed.
  summary text,
  -- The line that the history gets if it is thrown away.
  discarded text,
  PRIMARY KEY (key, owner)
);

-- The lines of `history.jsonl`. The other columns repeat what a line is looked up by.
CREATE TABLE history (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  conversation text,
  caller text,
  line text NOT NULL
);
CREATE INDEX ON history (conversation);

-- What replicas tell each other about a conversation's requests. It has no text, and a crash may lose it.
CREATE UNLOGGED TABLE notes (
  key bytea PRIMARY KEY,
  written bigint NOT NULL,
  note text NOT NULL
);

-- The bytes of text in the archive. The size of the tables would not fall when rows are deleted.
CREATE TABLE usage (bytes bigint NOT NULL);
INSERT INTO usage VALUES (0);

CREATE FUNCTION count_bytes() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  EXECUTE format(
    'UPDATE usage SET bytes = bytes + %s * (SELECT coalesce(sum(octet_length(%I)), 0) FROM changed)',
    CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END, TG_ARGV[0]);
  RETURN NULL;
END $$;

DO $$
DECLARE counted text[];
BEGIN
  FOREACH counted SLICE 1 IN ARRAY '{{entries,text}, {folds,fold}, {states,text}, {summaries,text}}'::text[] LOOP
    EXECUTE format('CREATE TRIGGER added AFTER INSERT ON %I REFERENCING NEW TABLE AS changed '
                   'EXECUTE FUNCTION count_bytes(%L)', counted[1], counted[2]);
    EXECUTE format('CREATE TRIGGER deleted AFTER DELETE ON %I REFERENCING OLD TABLE AS changed '
                   'EXECUTE FUNCTION count_bytes(%L)', counted[1], counted[2]);
  END LOOP;
END $$;

-- The planner's statistics would keep samples of the text after it is deleted.
ALTER TABLE entries ALTER text SET STATISTICS 0, ALTER speaker SET STATISTICS 0;
ALTER TABLE folds ALTER fold SET STATISTICS 0;
ALTER TABLE states ALTER text SET STATISTICS 0, ALTER last_line SET STATISTICS 0;
ALTER TABLE summaries ALTER text SET STATISTICS 0;
ALTER TABLE prepared ALTER summary SET STATISTICS 0, ALTER discarded SET STATISTICS 0;
ALTER TABLE history ALTER line SET STATISTICS 0;
