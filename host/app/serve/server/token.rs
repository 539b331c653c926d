//! The bearer token.

use std::path::PathBuf;

use recap_core::{Error, IoContext, Result};
use secrecy::SecretString;

use crate::os::durable;

pub const VARIABLE: &str = "RECAP_TOKEN";

pub fn path() -> Result<PathBuf> {
    let home =
        crate::config::recap_home().ok_or_else(|| Error::config(format!("there is no home folder. Set {VARIABLE}")))?;
    Ok(home.join("token"))
}

/// Reads the token from the environment, or else from the file, if there is one.
pub fn find() -> Result<Option<SecretString>> {
    let (token, origin) = match crate::os::env(VARIABLE) {
        Some(token) => (token, VARIABLE.into()),
        None if !path()?.exists() => return Ok(None),
        None => (std::fs::read_to_string(path()?).cannot("read", &path()?)?, path()?.display().to_string()),
    };
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::config(format!(
            "{origin} must be one word of ASCII. Remove it, and recap serve makes a token"
        )));
    }
    Ok(Some(token.into()))
}

pub fn find_or_make() -> Result<SecretString> {
    if let Some(token) = find()? {
        return Ok(token);
    }
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|cause| Error::config(format!("cannot make a token ({cause}). Set {VARIABLE}")))?;
    let (path, token) = (path()?, hex::encode(random));
    std::fs::create_dir_all(durable::folder(&path)).cannot("create the folder of", &path)?;
    match durable::create(&path, durable::Access::Private, |file| writeln!(file, "{token}")) {
        Ok(()) => Ok(token.into()),
        // Another replica may have created the file first.
        Err(error) => find()?.ok_or(error),
    }
}
