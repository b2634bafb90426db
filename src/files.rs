//! Writing files so that a crash or a full disk never leaves half of one.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Gives `write` a temporary file beside `path`, and moves it into place once it is safely on disk.
/// A symbolic link is followed, and a device or a pipe, which cannot be replaced, is written directly.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), E>,
) -> Result<(), E> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        let file = File::create(path)?;
        let mut writer = BufWriter::new(&file);
        return write(&mut writer).and_then(|()| Ok(writer.flush()?));
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // `File::create_new` honours the umask, whereas tempfile's own files are private to their owner.
    let temporary = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder, |path| File::create_new(path))?;
    let mut writer = BufWriter::with_capacity(1 << 16, temporary.as_file());
    write(&mut writer)?;
    writer.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    temporary.persist(path).map_err(|failure| failure.error)?;
    Ok(())
}

/// How the name of a file begins while it is being written. Only a killed process leaves one behind.
pub const TEMPORARY_PREFIX: &str = ".partial-";
