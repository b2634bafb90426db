//! From the paths that users give to the files that are read, which never include the command's own
//! output.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use same_file::Handle;
use walkdir::{DirEntry, WalkDir};

use super::lines::Bytes;
use crate::corpus::{Error, Problem};

pub const STANDARD_INPUT: &str = "standard input";

pub fn name_of(path: &Path) -> String {
    if path == Path::new("-") {
        STANDARD_INPUT.to_owned()
    } else {
        path.display().to_string()
    }
}

/// A file, or standard input for `-`, with its name for messages.
pub fn open(path: &Path) -> (String, io::Result<Bytes>) {
    let bytes: io::Result<Bytes> = if path == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        open_file(path)
    };
    (name_of(path), bytes)
}

/// A file is read only as far as it reaches now, since our output may be added to it through a
/// pipe.
fn open_file(path: &Path) -> io::Result<Bytes> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let has_length = metadata.is_file() && metadata.len() > 0;
    Ok(Box::new(file.take(if has_length {
        metadata.len()
    } else {
        u64::MAX
    })))
}

/// The files that `paths` stand for. A folder stands for those under it, in order of name, less
/// hidden files, those that describe a corpus, such as its README and licence, and those that
/// standard output and error go to.
pub fn list_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let is_file = |handle: &Handle| {
        handle
            .as_file()
            .metadata()
            .is_ok_and(|metadata| metadata.is_file())
    };
    let outputs: Vec<Handle> = [Handle::stdout(), Handle::stderr()]
        .into_iter()
        .flatten()
        .filter(is_file)
        .collect();
    let is_output = |path: &Path| match path == Path::new("-") {
        _ if outputs.is_empty() => false,
        true => Handle::stdin().is_ok_and(|handle| outputs.contains(&handle)),
        // Opening a named pipe would take its writer's turn.
        false => {
            path.is_file() && Handle::from_path(path).is_ok_and(|handle| outputs.contains(&handle))
        }
    };
    let mut files = Vec::new();
    for path in paths {
        if is_output(path) {
            return Err(Error::at(&name_of(path), 0, Problem::OwnOutput));
        } else if !path.is_dir() || path == Path::new("-") {
            files.push(path.clone());
            continue;
        }
        for entry in WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_data)
        {
            let entry =
                entry.map_err(|error| Error::at(&name_of(path), 0, Problem::Io(error.into())))?;
            if entry.file_type().is_file() && !is_output(entry.path()) {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}

fn is_data(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    let stem = name.split('.').next().unwrap_or("");
    let is_about = [
        "",
        "readme",
        "license",
        "licence",
        "copying",
        "citation",
        "changelog",
        "__macosx",
    ]
    .contains(&stem);
    let is_clutter = ["thumbs.db", "desktop.ini"].contains(&&*name)
        || name.starts_with("~$")
        || name.ends_with('~');
    entry.depth() == 0 || !(is_about || is_clutter || name.ends_with(".md"))
}
