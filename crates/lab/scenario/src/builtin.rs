//! The scenarios that ship inside the binary.

use include_dir::{Dir, File, include_dir};

static TOPICS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");
/// They lie apart, so that the folder of the others runs without `--server-bin`.
static FOR_BINARIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/incidents");

#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    pub topic: &'static str,
    pub name: &'static str,
    pub text: &'static str,
    pub needs_binary: bool,
}

impl Builtin {
    /// Lists them in order of topic, then name.
    pub fn all() -> Vec<Self> {
        let own = TOPICS.dirs().flat_map(Dir::files).filter_map(|file| Self::of(file, false));
        let others = FOR_BINARIES.files().filter_map(|file| Self::of(file, true));
        let mut all = Vec::from_iter(own.chain(others));
        all.sort_by_key(|builtin| (builtin.topic, builtin.name));
        all
    }

    /// It is read without a check of the rest, which may need a binary.
    pub fn about(&self) -> String {
        let table = self.text.parse::<toml::Table>().unwrap_or_default();
        table.get("about").and_then(toml::Value::as_str).unwrap_or_default().to_owned()
    }

    fn of(file: &'static File<'static>, needs_binary: bool) -> Option<Self> {
        let topic = if needs_binary {
            "incidents with --server-bin"
        } else {
            file.path().parent()?.to_str()?
        };
        let name = file.path().file_name()?.to_str()?.strip_suffix(".toml")?;
        Some(Self { topic, name, text: file.contents_utf8()?, needs_binary })
    }
}
