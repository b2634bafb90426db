//! Writing files so that a crash or a full disk never leaves half of one, and telling whether one
//! has changed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// How the name of a file begins while it is being written. Only a killed process leaves one
/// behind.
pub const TEMPORARY_PREFIX: &str = ".partial-";

/// A file that is safely on disk under a temporary name. Dropping it removes it.
pub struct Staged(Option<(TempPath, PathBuf)>);

impl Staged {
    /// Moves the file into place.
    pub fn commit(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(temporary, path)| {
            temporary.persist(path).map_err(|failure| failure.error)
        })
    }
}

/// Writes the file at `path` in one step, as [`stage`] describes.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), E> {
    Ok(stage(path, write)?.commit()?)
}

/// Gives `write` a temporary file beside `path`. Who may read a file that is replaced does not
/// change. A symbolic link is followed, and a device or a pipe, which cannot be replaced, is
/// written directly.
pub fn stage<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<Staged, E> {
    let old = path.metadata().ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        let file = File::create(path)?;
        let mut writer = BufWriter::new(&file);
        write(&mut writer)?;
        writer.flush()?;
        return Ok(Staged(None));
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    builder.prefix(TEMPORARY_PREFIX);
    // tempfile's own files are private to their owner, whereas `File::create_new` honours the
    // umask.
    let temporary = if old.is_some() {
        builder.tempfile_in(folder)?
    } else {
        builder.make_in(folder, |path| File::create_new(path))?
    };
    let mut writer = BufWriter::with_capacity(1 << 16, temporary.as_file());
    write(&mut writer)?;
    writer
        .into_inner()
        .map_err(io::IntoInnerError::into_error)?
        .sync_all()?;
    if let Some(old) = &old {
        copy_access(old, temporary.path())?;
    }
    Ok(Staged(Some((temporary.into_temp_path(), path.clone()))))
}

/// Gives the file at `path` the owner, the group and the permissions of the `old` one that it is to
/// replace.
pub fn copy_access(old: &fs::Metadata, path: &Path) -> io::Result<()> {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut permissions = old.permissions();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
        // Only root may give a file away. For anyone else it becomes their own.
        let _ = chown(path, Some(old.uid()), None);
        if path.metadata()?.gid() != old.gid() && chown(path, None, Some(old.gid())).is_err() {
            // What one group was allowed must not pass to another.
            permissions.set_mode(permissions.mode() & !0o070);
        }
    }
    if path.metadata()?.permissions() == permissions {
        Ok(())
    } else {
        fs::set_permissions(path, permissions)
    }
}

/// The CRC-32 of a regular file's bytes. Anything else, such as a pipe, could be read only once and
/// has none.
pub fn checksum(path: &Path) -> io::Result<Option<u32>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut checksum = crc32fast::Hasher::new();
    while let block = reader.fill_buf()?
        && !block.is_empty()
    {
        checksum.update(block);
        let length = block.len();
        reader.consume(length);
    }
    Ok(Some(checksum.finalize()))
}
