//! A server's `dir`, which outlives the server.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tempfile::TempDir;

/// A temporary folder, removed with its last clone.
#[derive(Clone)]
pub struct Folder(Rc<TempDir>);

impl Folder {
    #[expect(clippy::new_without_default, reason = "it creates a folder on the disk")]
    pub fn new() -> Self {
        Self(Rc::new(TempDir::new().unwrap()))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn copy_of(original: &Path) -> Self {
        let folder = Self::new();
        for file in files_in(original) {
            let copy = folder.path().join(file.strip_prefix(original).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        folder
    }

    /// The contents of every file, at any depth.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_in(self.path()).iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// The path and contents of the only file whose name ends in `suffix`.
    #[track_caller]
    pub fn file(&self, suffix: &str) -> (PathBuf, Vec<u8>) {
        // It reads no other, since a running server's temporary files come and go.
        let mut paths = files_in(self.path());
        paths.retain(|path| path.to_string_lossy().ends_with(suffix));
        let [path] = &paths[..] else { panic!("files that end in {suffix}: {paths:?}") };
        (path.clone(), fs::read(path).unwrap())
    }

    /// Changes that file, and gives its name.
    #[track_caller]
    pub fn edit(&self, suffix: &str, change: impl FnOnce(&mut Vec<u8>)) -> String {
        let (path, mut bytes) = self.file(suffix);
        change(&mut bytes);
        fs::write(&path, bytes).unwrap();
        path.file_name().unwrap().to_string_lossy().into_owned()
    }
}

/// Every file in a folder, at any depth.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
