//! One row of the table: a directive's names, syntax and place in `Config`.

use crate::Config;
use crate::setting::Setting;
use crate::syntax::{Refusal, Syntax};

pub(crate) struct Directive {
    pub(crate) name: &'static str,
    pub(crate) alias: Option<&'static str>,
    pub(crate) syntax: Syntax,
    pub(crate) change: Change,
    pub(crate) shown: Shown,
    storage: Storage,
}

/// Whether `CONFIG SET` may change a directive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Allowed,
    /// It may, as far as `enable-protected-configs` permits.
    Protected,
    Never,
}

/// When `CONFIG GET` shows a directive.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shown {
    Always,
    /// It is shown only when asked for by its full name.
    ByName,
    Never,
}

#[derive(Clone, Copy)]
enum Storage {
    Field {
        read: fn(&Config) -> &dyn Setting,
        write: fn(&mut Config) -> &mut dyn Setting,
    },
    Inert {
        default: &'static str,
        /// Why no value but the default can safely be ignored.
        refusal: Option<&'static str>,
    },
}

impl Directive {
    const fn new(name: &'static str, syntax: Syntax, storage: Storage) -> Self {
        Self { name, alias: None, syntax, change: Change::Allowed, shown: Shown::Always, storage }
    }

    pub(crate) const fn field(
        name: &'static str,
        syntax: Syntax,
        read: fn(&Config) -> &dyn Setting,
        write: fn(&mut Config) -> &mut dyn Setting,
    ) -> Self {
        Self::new(name, syntax, Storage::Field { read, write })
    }

    pub(crate) const fn inert(name: &'static str, syntax: Syntax, default: &'static str) -> Self {
        Self::new(name, syntax, Storage::Inert { default, refusal: None })
    }

    /// A directive that is accepted only while it leaves its feature off.
    pub(crate) const fn off(
        name: &'static str,
        syntax: Syntax,
        default: &'static str,
        refusal: &'static str,
    ) -> Self {
        Self::new(name, syntax, Storage::Inert { default, refusal: Some(refusal) })
    }

    pub(crate) const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(crate) const fn immutable(self) -> Self {
        Self { change: Change::Never, ..self }
    }

    pub(crate) const fn protected(self) -> Self {
        Self { change: Change::Protected, ..self }
    }

    pub(crate) const fn hidden(self) -> Self {
        Self { shown: Shown::ByName, ..self }
    }

    pub(crate) const fn secret(self) -> Self {
        Self { shown: Shown::Never, ..self }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.name).chain(self.alias)
    }

    pub(crate) fn is_inert(&self) -> bool {
        matches!(self.storage, Storage::Inert { .. })
    }

    /// The value as `CONFIG GET` shows it.
    pub(crate) fn get(&self, config: &Config) -> Vec<u8> {
        match self.storage {
            Storage::Field { read, .. } => read(config).render(),
            Storage::Inert { default, .. } => {
                config.inert_values.get(self.name).cloned().unwrap_or_else(|| default.into())
            }
        }
    }

    /// The value as a file gives it: one item for each line, not yet quoted.
    pub(crate) fn lines(&self, config: &Config) -> Vec<Vec<u8>> {
        match self.storage {
            Storage::Field { read, .. } => read(config).lines(),
            Storage::Inert { .. } => vec![self.get(config)],
        }
    }

    /// Sets the value; the words of a list are separated by single spaces. A refusal changes
    /// nothing.
    pub(crate) fn set(&self, config: &mut Config, value: &[u8]) -> Result<(), Refusal> {
        let value = self.syntax.normalise(self.name, value)?;
        match self.storage {
            Storage::Field { write, .. } => write(config).assign(&value)?,
            Storage::Inert { default, .. } if value == default.as_bytes() => {
                config.inert_values.remove(self.name);
            }
            Storage::Inert { refusal: Some(refusal), .. } => return Err(refusal.into()),
            Storage::Inert { refusal: None, .. } => {
                config.inert_values.insert(self.name, value);
            }
        }
        config.provenance.given.insert(self.name);
        Ok(())
    }
}
