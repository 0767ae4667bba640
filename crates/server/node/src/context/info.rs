//! One section of `INFO`. Each part of the node writes its own fields.

use std::fmt::{Display, Write};

pub(crate) struct Fields(pub(crate) String);

impl Fields {
    pub(crate) fn add(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a String accepts every write");
    }

    pub(crate) fn flag(&mut self, name: &str, set: bool) {
        self.add(name, u8::from(set));
    }

    /// Redis writes -1 for a figure that does not apply.
    pub(crate) fn maybe(&mut self, name: &str, value: Option<u64>) {
        self.add(name, value.map_or(-1, i128::from));
    }
}
