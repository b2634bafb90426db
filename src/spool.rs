//! Arrays on disk, for whatever grows with the text and so may not fit in memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use memmap2::MmapMut;

#[derive(Debug, thiserror::Error)]
#[error(
    "{}: cannot keep working files here: {cause}\nhelp: free some room, or choose another folder with --out or --scratch",
    folder.display()
)]
pub struct Error {
    folder: PathBuf,
    cause: io::Error,
}

/// An array being appended to. Its file has no name, so it goes when the process ends, however that
/// happens.
pub struct Spool<T> {
    file: BufWriter<File>,
    folder: PathBuf,
    length: usize,
    item: PhantomData<T>,
}

/// A finished [`Spool`], which the operating system pages in and out.
pub struct Spooled<T>(MmapMut, PhantomData<T>);

fn failure(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error {
        folder: folder.to_owned(),
        cause,
    }
}

impl<T: Pod> Spool<T> {
    pub fn new(folder: &Path) -> Result<Self, Error> {
        let file = BufWriter::with_capacity(
            1 << 18,
            tempfile::tempfile_in(folder).map_err(failure(folder))?,
        );
        Ok(Self {
            file,
            folder: folder.to_owned(),
            length: 0,
            item: PhantomData,
        })
    }

    /// Appends `items`, and says where they lie.
    pub fn extend(&mut self, items: &[T]) -> Result<std::ops::Range<usize>, Error> {
        self.file
            .write_all(bytemuck::cast_slice(items))
            .map_err(failure(&self.folder))?;
        self.length += items.len();
        Ok(self.length - items.len()..self.length)
    }

    pub fn finish(mut self) -> Result<Spooled<T>, Error> {
        self.file.flush().map_err(failure(&self.folder))?;
        // SAFETY: the file has no name and its only handle is dropped here, so nothing else can
        // change it.
        let memory =
            unsafe { MmapMut::map_mut(self.file.get_ref()) }.map_err(failure(&self.folder))?;
        Ok(Spooled(memory, PhantomData))
    }
}

impl<T: Pod> Deref for Spooled<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Spooled<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
