//! Every database of one node.

use lastwrite_base::UnixMillis;
use siphasher::sip::SipHasher13;

use crate::{Db, DbIndex, Layout, Libraries, MemoryModel, Packing, Snapshot};

/// The numbered databases. Methods that take a `DbIndex` panic unless it is below `databases()`.
pub struct Keyspace {
    dbs: Vec<Db>,
    layout: Layout,
    model: MemoryModel,
    libraries: Libraries,
}

impl Keyspace {
    /// The hash key decides the order of keys.
    pub fn new(databases: u32, hash_key: [u8; 16]) -> Self {
        let hasher = SipHasher13::new_with_key(&hash_key);
        Self::with_layout(
            databases,
            Layout { hasher, packing: Packing::default() },
            MemoryModel::Own,
        )
    }

    fn with_layout(databases: u32, layout: Layout, model: MemoryModel) -> Self {
        Self {
            dbs: (0..databases).map(|_| Db::new(layout.hasher, model)).collect(),
            layout,
            model,
            libraries: Libraries::default(),
        }
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Applies to each value from its next change on.
    pub fn set_packing(&mut self, packing: Packing) {
        self.layout.packing = packing;
    }

    /// A change takes a walk through every key.
    pub fn set_memory_model(&mut self, model: MemoryModel) {
        self.model = model;
        self.dbs.iter_mut().for_each(|db| db.set_memory_model(model));
    }

    /// An empty keyspace with as many databases and the same layout.
    pub fn empty_like(&self) -> Self {
        Self::with_layout(self.databases(), self.layout, self.model)
    }

    pub fn libraries(&self) -> &Libraries {
        &self.libraries
    }

    pub fn libraries_mut(&mut self) -> &mut Libraries {
        &mut self.libraries
    }

    pub fn databases(&self) -> u32 {
        self.dbs.len() as u32
    }

    #[inline]
    pub fn db(&self, index: DbIndex) -> &Db {
        &self.dbs[index.0 as usize]
    }

    #[inline]
    pub fn db_mut(&mut self, index: DbIndex) -> &mut Db {
        &mut self.dbs[index.0 as usize]
    }

    /// The databases that hold keys, in order.
    pub fn occupied(&self) -> impl Iterator<Item = (DbIndex, &Db)> {
        (0..).map(DbIndex).zip(&self.dbs).filter(|(_, db)| !db.is_empty())
    }

    pub fn swap(&mut self, a: DbIndex, b: DbIndex) {
        self.dbs.swap(a.0 as usize, b.0 as usize);
    }

    pub fn key_count(&self) -> usize {
        self.dbs.iter().map(Db::len).sum()
    }

    /// The bytes that keys and values take, counted from the data and so the same in every run.
    pub fn used_memory(&self) -> usize {
        self.dbs.iter().map(Db::used_memory).sum()
    }

    /// No key has a deadline before this; see `Db::earliest_deadline`.
    pub fn earliest_deadline(&self) -> Option<UnixMillis> {
        self.dbs.iter().filter_map(Db::earliest_deadline).min()
    }

    pub fn earliest_field_deadline(&self) -> Option<UnixMillis> {
        self.dbs.iter().filter_map(Db::earliest_field_deadline).min()
    }

    /// The contents as they are now, whatever is written afterwards.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self)
    }
}
