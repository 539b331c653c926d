//! The callers' named tokens. Only their hashes are stored, beside the archive.

use std::collections::HashMap;
use std::time::Duration;

use recap_core::formats::fingerprint::Digest;
use recap_core::{Error, ErrorKind, Result};
use secrecy::SecretString;
use sha2::{Digest as _, Sha256};

use crate::storage::database::{Connection, Database, Isolation, TIMEOUT, now, values};

/// Masking knows a token by this, and so does a server that has not read the token yet.
const PREFIX: &str = "rcp_";
const RANDOM_BYTES: usize = 32;
const MAX_NAME_BYTES: usize = 64;

pub struct Tokens(pub Database);

/// A token that was made. The times are milliseconds since 1970.
pub struct Issued {
    pub name: String,
    pub created: i64,
    pub revoked: Option<i64>,
}

impl Tokens {
    /// Makes a token for the caller `name`. It cannot be read again later.
    pub fn add(&self, name: &str) -> Result<SecretString> {
        check_name(name)?;
        let mut random = [0; RANDOM_BYTES];
        getrandom::fill(&mut random)
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot make a token: {cause}")))?;
        let token = format!("{PREFIX}{}", hex::encode(random));
        self.0.create_with(TIMEOUT, |database| {
            if database.exists("SELECT name FROM tokens WHERE name = $1 AND revoked IS NULL", values![name])? {
                return Err(Error::input(format!("{name} has a token already. To replace it, revoke it first")));
            }
            database
                .execute("INSERT INTO tokens VALUES ($1, $2, $3, NULL)", values![hash(token.as_bytes()), name, now()])
        })?;
        Ok(token.into())
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let revoke = "UPDATE tokens SET revoked = $2 WHERE name = $1 AND revoked IS NULL";
        // This takes no lock, since it must not wait for a long write.
        match self.0.with(Isolation::None, TIMEOUT, |database| database.execute(revoke, values![name, now()]))? {
            Some(1..) => Ok(()),
            _ => {
                Err(Error::new(ErrorKind::NotFound, "no valid token has this name. `recap token list` shows the names"))
            }
        }
    }

    /// Lists all tokens, the oldest first.
    pub fn list(&self) -> Result<Vec<Issued>> {
        let all =
            |database: &dyn Connection| database.all("SELECT name, created, revoked FROM tokens ORDER BY created", &[]);
        let all = self.0.with(Isolation::None, TIMEOUT, all)?.into_iter().flatten();
        Ok(all.map(|(name, created, revoked)| Issued { name, created, revoked }).collect())
    }

    /// Returns the names of the valid tokens by their hashes.
    pub fn valid(&self, timeout: Duration) -> Result<HashMap<Digest, String>> {
        let valid =
            |database: &dyn Connection| database.all("SELECT hash, name FROM tokens WHERE revoked IS NULL", &[]);
        Ok(self.0.with(Isolation::None, timeout, valid)?.into_iter().flatten().collect())
    }
}

/// A token has 256 random bits, so its hash needs no salt and need not be slow.
pub fn hash(token: &[u8]) -> Digest {
    Sha256::digest(token).into()
}

pub fn has_shape(text: &[u8]) -> bool {
    let random = text.strip_prefix(PREFIX.as_bytes());
    random.is_some_and(|random| random.len() == 2 * RANDOM_BYTES && random.iter().all(u8::is_ascii_hexdigit))
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._@-".contains(&byte));
    match is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.len() <= MAX_NAME_BYTES {
        true => Ok(()),
        false => Err(Error::input(format!(
            "a caller's name has up to {MAX_NAME_BYTES} letters, digits and ._@-, and starts with a letter or a digit"
        ))),
    }
}

/// Copies the tokens whose names `target` has never had, and counts them.
///
/// Unless the stores are known to have the `same_callers`, a name that is in both must have a token in common.
pub fn copy(source: &dyn Connection, target: &dyn Connection, same_callers: bool) -> Result<usize> {
    let all =
        |database: &dyn Connection| database.all::<(Digest, String, i64, Option<i64>)>("SELECT * FROM tokens", &[]);
    let (ours, theirs, mut copied) = (all(source)?, all(target)?, 0);
    for (hash, name, created, revoked) in &ours {
        let mut namesakes = theirs.iter().filter(|other| other.1 == *name).peekable();
        if namesakes.peek().is_none() {
            copied +=
                target.execute("INSERT INTO tokens VALUES ($1, $2, $3, $4)", values![hash, name, created, revoked])?;
        } else if !same_callers && !namesakes.any(|other| ours.iter().any(|own| own.0 == other.0)) {
            let problem =
                format!("nothing was copied, since the file and PostgreSQL each have their own caller {name}");
            return Err(Error::input(format!("{problem}. Give the whole file to one caller with --caller")));
        }
    }
    Ok(copied)
}
