//! The scenarios that ship inside the binary.

use include_dir::{Dir, include_dir};

static TOPICS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    pub topic: &'static str,
    pub name: &'static str,
    pub text: &'static str,
}

impl Builtin {
    /// Lists them in order of topic, then name.
    pub fn all() -> Vec<Self> {
        let files = TOPICS.dirs().flat_map(Dir::files);
        let mut all: Vec<_> = files
            .filter_map(|file| {
                let topic = file.path().parent()?.to_str()?;
                let name = file.path().file_name()?.to_str()?.strip_suffix(".toml")?;
                Some(Self { topic, name, text: file.contents_utf8()? })
            })
            .collect();
        all.sort_by_key(|builtin| (builtin.topic, builtin.name));
        all
    }
}
