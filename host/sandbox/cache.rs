//! The disk cache of machine code. That code runs unchecked by the sandbox, so each file starts with a checksum.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use wasmtime::Engine;

const MAX_BYTES: u64 = 1 << 30;
const CHECKSUM_BYTES: usize = 4;

static IS_READ_ONLY: AtomicBool = AtomicBool::new(false);

/// From now on, this process uses what the cache has, and changes nothing in it.
pub fn leave_cache_unchanged() {
    IS_READ_ONLY.store(true, Ordering::Relaxed);
}

#[derive(Clone)]
pub struct CacheFile {
    name: String,
    /// Without a cache folder, plugins still run and only start slower.
    folder: Option<PathBuf>,
}

impl CacheFile {
    /// Returns the cache file for the component whose hash is `digest`.
    pub fn of(engine: &Engine, digest: &str) -> Self {
        let mut settings = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut settings);
        let folder = dirs::cache_dir().map(|cache| cache.join("recap/machine-code"));
        Self { name: format!("{digest}-{:016x}.crc", settings.finish()), folder }
    }

    /// The checksum covers the name, so that files cannot be mixed up. The check of the owner guards against tampering.
    fn checksum(&self, code: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(self.name.as_bytes());
        checksum.update(code);
        checksum.finalize().to_le_bytes()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(&self.name);
        let mut file = File::open(&path).ok()?;
        let metadata = file.metadata().ok()?;
        // Whoever else can write the file could choose what this process runs.
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            return None;
        }
        let (mut checksum, mut code) = ([0; CHECKSUM_BYTES], Vec::new());
        io::Read::read_exact(&mut file, &mut checksum)
            .and_then(|()| io::Read::read_to_end(&mut file, &mut code))
            .ok()?;
        if checksum != self.checksum(&code) {
            tracing::warn!("{} is damaged, so its plugin is compiled again", path.display());
            return None;
        }
        if !IS_READ_ONLY.load(Ordering::Relaxed) {
            let _ = file.set_modified(SystemTime::now());
        }
        Some(code)
    }

    pub fn write(&self, code: &[u8]) {
        let write = |folder: &Path| -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut staged = tempfile::NamedTempFile::new_in(folder)?;
            staged.write_all(&self.checksum(code))?;
            staged.write_all(code)?;
            staged.persist(folder.join(&self.name))?;
            evict(folder)
        };
        if let Some(Err(cause)) = self.folder.as_deref().filter(|_| !IS_READ_ONLY.load(Ordering::Relaxed)).map(write) {
            tracing::info!("compiled plugins are not cached: {cause}");
        }
    }
}

/// Removes the least recently used files beyond the limit.
fn evict(folder: &Path) -> io::Result<()> {
    let files = fs::read_dir(folder)?.flatten().filter_map(|file| Some((file.metadata().ok()?, file.path())));
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
    let mut total = 0;
    for (metadata, path) in files {
        total += metadata.len();
        if total > MAX_BYTES {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}
