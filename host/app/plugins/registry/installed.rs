//! What `plugin install` keeps in a plugin folder: `.installed/<id>/` holds a record and a copy of two versions.

use std::fs;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use recap_core::{Error, ErrorKind, IoContext, Result};
use recap_sandbox::{CodeKind, sha256};
use serde::{Deserialize, Serialize};

use crate::os::durable::{self, Access};

const RECORD: &str = "record.json";

/// One plugin's place in one folder.
pub struct Installed {
    folder: PathBuf,
    id: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    current: Option<Version>,
    previous: Option<Version>,
    /// Whether a switch is under way. The record is written first, so the file may still be the previous version.
    #[serde(default, rename = "switching")]
    is_switching: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    extension: String,
    pub sha256: String,
    /// Whether any other content is refused.
    #[serde(rename = "pinned")]
    is_pinned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<OciSource>,
}

/// The place in a registry that a version came from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OciSource {
    /// The address, as in `oci://HOST/NAME:TAG`.
    pub reference: String,
    /// The digest of the registry's manifest.
    pub digest: String,
}

pub enum Pin {
    /// The file may be replaced by hand.
    None,
    /// Any other content is refused.
    Hash(Option<OciSource>),
}

impl Installed {
    pub fn at(folder: &Path, id: &str) -> Self {
        Self { folder: folder.into(), id: id.into() }
    }

    pub fn has_record(&self) -> bool {
        self.kept(RECORD).exists()
    }

    pub fn pinned_file(&self) -> Option<PathBuf> {
        self.pinned().map(|current| self.file_of(&current))
    }

    pub fn pinned(&self) -> Option<Version> {
        self.record().ok()?.current.filter(|current| current.is_pinned)
    }

    /// Refuses a file that has changed since it was installed.
    pub fn verify(&self, file: &Path, digest: &str) -> Result<()> {
        let Record { current, previous, is_switching } = self.record()?;
        let is_previous = is_switching && previous.is_some_and(|previous| previous.sha256 == digest);
        match current.filter(|current| current.is_pinned && current.sha256 != digest && !is_previous) {
            None => Ok(()),
            Some(Version { sha256: installed, .. }) => Err(refusal(format!(
                "its sha256 is {digest}, but {installed} was installed. To accept the change, run \
                 `recap plugin install {}`. To undo it, run `recap plugin rollback {}`",
                file.display(),
                self.id
            ))),
        }
    }

    /// Puts `bytes` in the place of the `present` file, and returns the new one's path.
    pub fn put(&self, present: Option<&Path>, kind: CodeKind, bytes: &[u8], pin: Pin) -> Result<PathBuf> {
        let _lock = self.lock()?;
        // A damaged record is ignored, so that installing again fixes it.
        let record = self.record().unwrap_or_default();
        let new = self.keep(kind.extension(), bytes, pin)?;
        let displaced = self.displace(present, &record, Some(&new))?;
        let previous = displaced.filter(|old| old.sha256 != new.sha256).or(record.previous);
        self.switch(present, Some(new.clone()), previous)?;
        Ok(self.file_of(&new))
    }

    /// Removes the plugin. Its file is kept as the previous version, since it may be its author's only copy.
    pub fn remove(&self, present: Option<&Path>) -> Result<()> {
        let _lock = self.lock()?;
        let previous = self.displace(present, &self.record().unwrap_or_default(), None)?;
        self.switch(present, None, previous)
    }

    /// Swaps the two versions, or undoes a change to the installed one. Returns what is installed now.
    pub fn roll_back(&self, present: Option<&Path>) -> Result<(PathBuf, Version)> {
        let _lock = self.lock()?;
        let record = self.record()?;
        let digest = present.map(read).transpose()?.map(|bytes| sha256(&bytes));
        let changed = record.current.clone().filter(|it| it.is_pinned && Some(&it.sha256) != digest.as_ref());
        let wanted = changed.clone().or(record.previous.clone());
        let wanted = wanted.ok_or_else(|| refusal(format!("no earlier version of {} is kept", self.id)))?;
        let displaced = self.displace(present, &record, None)?;
        let previous = if changed.is_some() { record.previous } else { displaced };
        self.switch(present, Some(wanted.clone()), previous)?;
        Ok((self.file_of(&wanted), wanted))
    }

    /// Keeps a copy of the `present` file, and returns the version that a rollback should bring back.
    fn displace(&self, present: Option<&Path>, record: &Record, next: Option<&Version>) -> Result<Option<Version>> {
        let pinned = record.current.clone().filter(|current| current.is_pinned);
        let Some(file) = present else { return Ok(pinned) };
        let (bytes, extension) = (read(file)?, file.extension().unwrap_or_default().to_string_lossy());
        let digest = sha256(&bytes);
        let is_known = record.current.iter().chain(&record.previous).chain(next).any(|known| known.sha256 == digest);
        // Later versions replace the kept ones, but this file may be the only copy of somebody's work.
        if !is_known && (pinned.is_some() || CodeKind::of(file) != Some(CodeKind::Component)) {
            let aside = self.kept(&format!("by-hand-{}.{extension}", &digest[..8]));
            durable::replace(&aside, Access::Public, &bytes)?;
            tracing::warn!("{} was written or changed by hand. It is kept as {}", file.display(), aside.display());
        }
        // No rollback leads to content that a pin refused.
        pinned.map_or_else(|| self.keep(&extension, &bytes, Pin::None), Ok).map(Some)
    }

    /// Switches to the version `current`. Each step leaves a version that loads, in case the process dies.
    fn switch(&self, present: Option<&Path>, current: Option<Version>, previous: Option<Version>) -> Result<()> {
        let mut record = Record { current, previous, is_switching: true };
        let new =
            record.current.as_ref().map(|it| self.copy_of(it).map(|bytes| (self.file_of(it), bytes))).transpose()?;
        // A script that a component overrides is not a version of the plugin, so no copy of it is kept.
        if let Some((file, bytes)) = &new
            && present != Some(file)
            && fs::read(file).is_ok_and(|there| there != *bytes)
        {
            return Err(refusal(format!("{} is in the way. Move it first", file.display())));
        }
        self.write(&record)?;
        if let Some((file, bytes)) = &new {
            durable::replace(file, Access::Public, bytes)?;
        }
        if let Some(old) = present.filter(|old| new.as_ref().is_none_or(|(file, _)| file != old)) {
            fs::remove_file(old).cannot("remove", old)?;
        }
        record.is_switching = false;
        self.write(&record)?;
        let is_wanted = |name: &str| record.current.iter().chain(&record.previous).any(|it| it.sha256 == name);
        for entry in fs::read_dir(self.kept("")).into_iter().flatten().flatten() {
            if entry.file_name().to_str().is_some_and(|name| hex::decode(name).is_ok() && !is_wanted(name)) {
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn keep(&self, extension: &str, bytes: &[u8], pin: Pin) -> Result<Version> {
        let (is_pinned, source) = if let Pin::Hash(source) = pin { (true, source) } else { (false, None) };
        let version = Version { extension: extension.into(), sha256: sha256(bytes), is_pinned, source };
        durable::replace(&self.kept(&version.sha256), Access::Public, bytes).map(|()| version)
    }

    fn copy_of(&self, version: &Version) -> Result<Vec<u8>> {
        let path = self.kept(&version.sha256);
        let bytes = Some(read(&path)?).filter(|bytes| sha256(bytes) == version.sha256);
        bytes.ok_or_else(|| refusal(format!("{} is damaged. Install that version again", path.display())))
    }

    fn record(&self) -> Result<Record> {
        let path = self.kept(RECORD);
        match fs::read(&path) {
            Err(cause) if cause.kind() == NotFound => Ok(Record::default()),
            text => serde_json::from_slice(&text.cannot("read", &path)?)
                .map_err(|cause| refusal(format!("{} is damaged ({cause}). Install the plugin again", path.display()))),
        }
    }

    fn write(&self, record: &Record) -> Result<()> {
        durable::replace(&self.kept(RECORD), Access::Public, serde_json::json!(record).to_string().as_bytes())
    }

    fn lock(&self) -> Result<fs::File> {
        let folder = self.kept("");
        let opened = fs::create_dir_all(&folder).and_then(|()| fs::File::open(&folder));
        opened.and_then(|file| file.lock().map(|()| file)).cannot("write to", &folder)
    }

    fn kept(&self, name: &str) -> PathBuf {
        self.folder.join(".installed").join(&self.id).join(name)
    }

    fn file_of(&self, version: &Version) -> PathBuf {
        self.folder.join(format!("{}.{}", self.id, version.extension))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Plugin, message)
}
