//! The function libraries that came with the data. They belong to no database.

use std::collections::BTreeMap;
use std::sync::Arc;

/// The code of each library, by name. A clone shares the code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Libraries(BTreeMap<Vec<u8>, Arc<[u8]>>);

impl Libraries {
    pub fn insert(&mut self, name: Vec<u8>, code: &[u8]) {
        self.0.insert(name, code.into());
    }

    /// Says whether there was such a library.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        self.0.remove(name).is_some()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The code of each.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.values().map(|code| &**code)
    }
}
