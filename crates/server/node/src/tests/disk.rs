//! Files in memory, which say what is done to them.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{DiskError, FileId, Job, JobResult, Output, Step};

#[derive(Default)]
pub(super) struct Disk {
    pub(super) files: BTreeMap<PathBuf, Vec<u8>>,
    open: BTreeMap<FileId, PathBuf>,
    /// The next step with this verb fails.
    pub(super) failing: Option<String>,
    /// What has been done since this was last taken.
    pub(super) done: Vec<String>,
}

impl Disk {
    pub(super) fn run(&mut self, job: Job) -> JobResult {
        let mut steps = job.steps.into_iter();
        let result = steps.try_fold(Output::Nothing, |last, it| Ok(self.take(it)?.unwrap_or(last)));
        if result.is_err() {
            job.undo.into_iter().for_each(|step| _ = self.take(step));
        }
        result
    }

    fn take(&mut self, step: Step) -> Result<Option<Output>, DiskError> {
        let path = step.files().next().map(|file| self.open[&file].clone()).unwrap_or_default();
        match step {
            Step::Create(file, path) => {
                self.files.insert(path.clone(), Vec::new());
                self.open.insert(file, path);
            }
            Step::OpenToAppend(file, path)
            | Step::OpenToRead(file, path)
            | Step::OpenToOverwrite(file, path) => {
                self.file(&path)?;
                self.open.insert(file, path);
            }
            Step::Append(_, bytes) => self.append(&path, &bytes)?,
            Step::AppendFile { from, skip, .. } => {
                let bytes = self.files[&self.open[&from]][skip as usize..].to_vec();
                self.append(&path, &bytes)?;
            }
            Step::AppendSnapshot { mut blocks, .. } => {
                let mut bytes = Vec::new();
                while !blocks.fill(&mut bytes) {}
                self.append(&path, &bytes)?;
                return Ok(Some(Output::Written(bytes.len() as u64)));
            }
            Step::WriteAgain { mut after, .. } => {
                self.note("overwrite", &path, &format!(" from {}", after.len))?;
                after.extend(&self.files[&path][after.len as usize..]);
                return Ok(Some(Output::Prefix(after)));
            }
            Step::Truncate(_, len) => {
                self.note("truncate", &path, &format!(" to {len}"))?;
                self.file(&path)?.truncate(len as usize);
            }
            Step::Sync(_) => self.note("fsync", &path, "")?,
            Step::SyncDir(path) => self.note("fsync", &path, "/")?,
            Step::Rename(from, to) => {
                let bytes = std::mem::take(self.file(&from)?);
                self.note("rename", &from, &format!(" to {}", name(&to)))?;
                self.open.values_mut().filter(|it| **it == from).for_each(|it| *it = to.clone());
                self.files.remove(&from);
                self.files.insert(to, bytes);
            }
            Step::Remove(path) => {
                self.note("remove", &path, "")?;
                self.files.remove(&path);
            }
            Step::Read { offset, .. } => {
                return Ok(Some(Output::Bytes(self.files[&path][offset as usize..].to_vec())));
            }
            Step::Encode(mut blocks) => {
                let mut bytes = Vec::new();
                let rest = (!blocks.fill(&mut bytes)).then_some(blocks);
                return Ok(Some(Output::Block { bytes, rest }));
            }
            Step::Load(mut loader) => {
                while let Some(path) = loader.file().cloned() {
                    loader.feed(self.file(&path)?).and_then(|()| loader.end_file()).unwrap();
                    self.note("load", &path, "")?;
                }
                return Ok(Some(Output::Loaded(Ok(loader.finish()).into())));
            }
            _ => {}
        }
        Ok(None)
    }

    fn append(&mut self, path: &Path, bytes: &[u8]) -> Result<(), DiskError> {
        self.note("write", path, &format!(" {}", super::rig::shown(bytes)))?;
        self.file(path).map(|file| file.extend(bytes))
    }

    fn file(&mut self, path: &Path) -> Result<&mut Vec<u8>, DiskError> {
        let missing =
            DiskError { verb: "open", path: path.into(), cause: ErrorKind::NotFound.into() };
        self.files.get_mut(path).ok_or(missing)
    }

    fn note(&mut self, verb: &'static str, path: &Path, rest: &str) -> Result<(), DiskError> {
        let fails = self.failing.take_if(|failing| failing == verb).is_some();
        self.done.push(format!("{verb} {}{rest}{}", name(path), if fails { " FAILS" } else { "" }));
        let error = DiskError { verb, path: path.into(), cause: ErrorKind::StorageFull.into() };
        if fails { Err(error) } else { Ok(()) }
    }
}

pub(super) fn name(path: &Path) -> String {
    let name = path.file_name().map_or(".".into(), |name| name.to_string_lossy());
    name.replace("appendonly.aof.", "")
}
