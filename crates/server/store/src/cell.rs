//! A key's place in a database, so that a command which reads and then writes searches once.

use lastwrite_base::UnixMillis;

use crate::chunk::Hash;
use crate::table::Place;
use crate::{Db, Entry, Object, Value, Variant, WrongType};

/// Where a key is, or would be.
pub struct Cell<'a, 'k> {
    db: &'a mut Db,
    key: &'k [u8],
    hash: Hash,
    place: Result<Place, Place>,
}

impl<'a, 'k> Cell<'a, 'k> {
    #[inline]
    pub(crate) fn new(db: &'a mut Db, key: &'k [u8]) -> Self {
        let hash = db.hash(key);
        Self { place: db.find(hash, key), db, key, hash }
    }

    /// The key's entry, even if it is due.
    #[inline]
    pub fn get(&self) -> Option<&Entry> {
        self.place.ok().map(|place| self.db.entry(place))
    }

    #[inline]
    pub fn into_entry(self) -> Option<&'a Entry> {
        self.place.ok().map(|place| self.db.entry(place))
    }

    /// Creates the key, or replaces both its value and its deadline.
    #[inline]
    pub fn set(self, value: Value, deadline: Option<UnixMillis>) -> &'a Entry {
        match self.place {
            Ok(place) => self.db.change(place, |entry| entry.overwrite(value, deadline)),
            Err(place) => self.db.add(self.hash, place, Entry::new(self.key, value, deadline)),
        }
    }

    /// Gives the key the value and the deadline of another.
    pub fn copy_from(self, source: &Entry) -> &'a Entry {
        let entry = source.with_key(self.key);
        self.put(entry)
    }

    /// Like `set`, but takes the value instead of sharing it.
    pub fn set_object(self, object: Object, deadline: Option<UnixMillis>) -> &'a Entry {
        let entry = Entry::holding(self.key, object, deadline);
        self.put(entry)
    }

    /// Changes the key's value, if there is one, and removes the key if that leaves it vacant.
    #[inline]
    pub fn edit<T: Variant, R>(
        self,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<Option<R>, WrongType> {
        let Ok(place) = self.place else { return Ok(None) };
        self.db.entry(place).get::<T>()?;
        let mut changed = None;
        self.db.change(place, |entry| changed = Some(entry.edit_as(change)));
        if let Some((_, true)) = changed {
            self.db.remove_at(place);
        }
        Ok(changed.map(|(result, _)| result))
    }

    /// Like `edit`, but a key that is absent starts from what `create` gives, as used at `now`.
    #[inline]
    pub fn edit_or_create<T: Variant, R>(
        self,
        now: UnixMillis,
        create: impl FnOnce() -> T,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, WrongType> {
        if self.place.is_ok() {
            return Ok(self.edit(change)?.expect("the key exists"));
        }
        let mut value = create();
        let result = change(&mut value);
        if !value.is_vacant() {
            self.set_object(value.into(), None).touch(now);
        }
        Ok(result)
    }

    fn put(self, entry: Entry) -> &'a Entry {
        match self.place {
            Ok(place) => self.db.change(place, |old| *old = entry),
            Err(place) => self.db.add(self.hash, place, entry),
        }
    }

    /// Does nothing if there is no such key.
    pub fn set_deadline(self, deadline: Option<UnixMillis>) {
        if let Ok(place) = self.place {
            self.db.change(place, |entry| entry.set_deadline(deadline));
        }
    }

    /// Overwrites the string from `offset`, first creating it and growing it with zeros as needed.
    pub fn write_at(self, offset: usize, bytes: &[u8]) -> &'a Entry {
        match self.place {
            Ok(place) => self.db.change(place, |entry| entry.write_at(offset, bytes)),
            Err(place) => {
                let mut entry = Entry::new(self.key, b"".as_slice().into(), None);
                entry.write_at(offset, bytes);
                self.db.add(self.hash, place, entry)
            }
        }
    }

    /// Like `write_at` from the start, but the string ends where the bytes do.
    pub fn rewrite(self, bytes: &[u8]) -> &'a Entry {
        let Ok(place) = self.place else { return self.write_at(0, bytes) };
        self.db.change(place, |entry| {
            if entry.string().is_ok_and(|string| string.len() > bytes.len()) {
                entry.overwrite(b"".as_slice().into(), entry.deadline());
            }
            entry.write_at(0, bytes);
        })
    }

    pub fn remove(&mut self) -> Option<Entry> {
        let entry = self.db.remove_at(self.place.ok()?);
        // The table may have shrunk.
        self.place = self.db.find(self.hash, self.key);
        Some(entry)
    }
}
