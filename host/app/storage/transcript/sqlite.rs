//! Reading a conversation from the database of current OpenClaw, which only its gateway may write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use recap_core::{Error, IoContext, Result};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::source::{MAX_FILE_BYTES, MAX_LINE_BYTES};

const MAGIC: &[u8; 16] = b"SQLite format 3\0";

pub fn is_database(file: &File) -> bool {
    let mut start = [0; MAGIC.len()];
    std::os::unix::fs::FileExt::read_exact_at(file, &mut start, 0).is_ok() && start == *MAGIC
}

pub fn refuse_writing(path: &Path) -> Error {
    Error::input(format!(
        "{} is OpenClaw's database, which recap never writes to. To compact there, let the gateway call recap: \
         run `recap bridge openclaw`. Or pass --session KEY with --dry-run or --output FILE",
        path.display()
    ))
}

/// Returns the keys of the sessions in the file at `path`, or `None` if that is no database.
pub fn session_keys(path: &Path) -> Result<Option<Vec<String>>> {
    if !is_database(&super::open_file(path, false)?) {
        return Ok(None);
    }
    open(path)?.and_then(|database| keys_in(&database)).map(Some).map_err(|cause| unreadable(path, &cause))
}

fn keys_in(database: &Connection) -> rusqlite::Result<Vec<String>> {
    let mut all = database.prepare("SELECT session_key FROM session_nodes ORDER BY session_key")?;
    all.query_map([], |row| row.get(0))?.collect()
}

fn unreadable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::input(format!("cannot read {} as OpenClaw's database: {cause}", path.display()))
}

/// Exports the session's entries, one per line. If the database does not have `key`, the error lists its keys.
pub fn export(path: &Path, key: Option<&str>) -> Result<Vec<u8>> {
    let unreadable = |cause: &dyn std::fmt::Display| unreadable(path, cause);
    let sql = |cause: rusqlite::Error| unreadable(&cause);
    let mut database = open(path)?.map_err(sql)?;
    // A transaction gives one consistent snapshot while the gateway goes on writing.
    let snapshot = database.transaction().map_err(sql)?;
    let find = "SELECT current_session_id FROM session_nodes WHERE session_key = ?1";
    let Some(session) = snapshot.query_row(find, [key], |row| row.get::<_, String>(0)).optional().map_err(sql)? else {
        let keys = keys_in(&snapshot).map_err(sql)?;
        let problem = key.map_or("is a database of sessions".into(), |key| format!("has no session \"{key}\""));
        let keys = if keys.is_empty() { "(it has none)".into() } else { keys.join("\n  ") };
        return Err(Error::input(format!("{} {problem}. Choose one with --session KEY:\n  {keys}", path.display())));
    };

    // Compression came with version 23 of the schema.
    let compresses = snapshot.column_exists(None::<&str>, "transcript_events", "event_zstd").map_err(sql)?;
    let packed = if compresses { "event_zstd" } else { "NULL" };
    let events = format!("SELECT event_json, {packed} FROM transcript_events WHERE session_id = ?1 ORDER BY seq");
    let mut events = snapshot.prepare(&events).map_err(sql)?;
    let mut jsonl = Vec::new();
    for event in events.query_map([session], |row| Ok((row.get(0)?, row.get(1)?))).map_err(sql)? {
        let start = jsonl.len();
        match event.map_err(sql)? {
            (Some::<String>(json), _) => jsonl.extend(json.as_bytes()),
            (_, Some::<Vec<u8>>(frame)) => {
                let unpacked = zstd::Decoder::new(&frame[..])
                    .and_then(|it| it.take(MAX_LINE_BYTES as u64 + 1).read_to_end(&mut jsonl));
                unpacked.map_err(|cause| unreadable(&cause))?;
            }
            (None, None) => return Err(unreadable(&"part of the session is in cold storage. Export it with OpenClaw")),
        }
        if jsonl.len() - start > MAX_LINE_BYTES || jsonl.len() as u64 > MAX_FILE_BYTES {
            return Err(unreadable(&"the session is over the limit of 64 MiB an entry or 8 GiB in all"));
        }
        jsonl[start..].iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
        jsonl.push(b'\n');
    }
    Ok(jsonl)
}

/// Even a reader makes SQLite create a write-ahead log. Where there is none, nobody is writing, so none is needed.
fn open(path: &Path) -> Result<rusqlite::Result<Connection>> {
    let path = path.canonicalize().cannot("find", path)?;
    let mut uri = reqwest::Url::from_file_path(&path).expect("the path is absolute");
    let mut log = path.into_os_string();
    log.push("-wal");
    uri.set_query((!Path::new(&log).exists()).then_some("immutable=1"));
    Ok(Connection::open_with_flags(uri.as_str(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI))
}
