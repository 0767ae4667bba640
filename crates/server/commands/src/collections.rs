//! How a command reaches a value that is not a string, and how it waits for one.

use std::ops::RangeInclusive;
use std::time::Duration;

use lastwrite_resp::{Args, OwnedArgs, Reply};
use lastwrite_store::{Entry, Variant};

use crate::{Call, Error, Topic};

/// A command that has nothing to serve yet. The node runs it again when one of its keys is ready.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocked {
    pub keys: Vec<Vec<u8>>,
    /// A key is ready when it is written and then holds this type.
    pub type_name: &'static str,
    /// Also when it is deleted or given another type, which `XREADGROUP` answers with an error.
    pub wakes_on_loss: bool,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// What to run again, if not the same arguments.
    pub retry_as: Option<OwnedArgs>,
}

impl Blocked {
    pub(crate) fn on<'k, T: Variant>(
        keys: impl IntoIterator<Item = &'k [u8]>,
        timeout: Option<Duration>,
    ) -> Self {
        let keys = keys.into_iter().map(<[u8]>::to_vec).collect();
        Self { keys, type_name: T::TYPE_NAME, wakes_on_loss: false, timeout, retry_as: None }
    }
}

impl From<Blocked> for Error {
    fn from(blocked: Blocked) -> Self {
        Self::Blocked(Box::new(blocked))
    }
}

impl<'a> Call<'a> {
    /// Looks a key up to read its value, and to reply straight from that.
    #[inline]
    pub(crate) fn read_as<T: Variant>(
        &mut self,
        key: &[u8],
    ) -> Result<(Option<&T>, &mut Reply<'a>), Error> {
        let (entry, reply) = self.read_for_reply(key);
        Ok((entry.map(Entry::get).transpose()?, reply))
    }

    /// Replies from the key's value. A key that is absent holds an empty one.
    #[inline]
    pub(crate) fn view_as<T: Variant + Default>(
        &mut self,
        key: &[u8],
        answer: impl FnOnce(&T, &mut Reply),
    ) -> Result<(), Error> {
        match self.read_as(key)? {
            (Some(value), reply) => answer(value, reply),
            (None, reply) => answer(&T::default(), reply),
        }
        Ok(())
    }

    /// Runs a command of the form `key element...` that removes those elements and counts them.
    #[inline]
    pub(crate) fn remove_each<T: Variant>(
        &mut self,
        remove: impl Fn(&mut T, &[u8]) -> bool,
        topic: Topic,
        event: &'static str,
    ) -> Result<(), Error> {
        let (key, elements) = (self.args.at(1), self.args.skip(2).iter());
        let removed =
            self.edit(key, |value, _| elements.filter(|each| remove(value, each)).count());
        let removed = removed?.unwrap_or_default();
        if removed > 0 {
            self.wrote(key, topic, event, removed);
            self.log();
        }
        self.reply_count(removed);
        Ok(())
    }

    /// Changes the key's value, if there is one, and deletes the key if that leaves it vacant.
    #[inline]
    pub(crate) fn edit<T: Variant, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T, &mut Reply<'a>) -> R,
    ) -> Result<Option<R>, Error> {
        let (cell, reply) = self.write_for_reply(self.db, key);
        Ok(cell.edit(|value| change(value, reply))?)
    }

    /// Like `edit`, but a key that is absent starts from what `create` gives.
    #[inline]
    pub(crate) fn edit_or_create<T: Variant, R>(
        &mut self,
        key: &[u8],
        create: impl FnOnce() -> T,
        change: impl FnOnce(&mut T, &mut Reply<'a>) -> R,
    ) -> Result<R, Error> {
        let now = self.now;
        let (cell, reply) = self.write_for_reply(self.db, key);
        Ok(cell.edit_or_create(now, create, |value| change(value, reply))?)
    }

    /// A quicker way to a new collection of several elements, since it is allocated once. Returns
    /// false if the key exists or `make` gives nothing, and has then done nothing.
    #[inline]
    pub(crate) fn create_packed<T: Variant>(
        &mut self,
        key: &[u8],
        words: Args<'_>,
        make: impl FnOnce(&mut [&[u8]]) -> Option<T>,
    ) -> bool {
        const WORDS: RangeInclusive<usize> = 3..=64;
        // This is far below the smallest size at which a list stops being packed.
        const MOST_BYTES: usize = 2048;
        if !WORDS.contains(&words.len())
            || words.iter().map(<[u8]>::len).sum::<usize>() > MOST_BYTES
            || self.keyspace.db(self.db).get(key).is_some()
        {
            return false;
        }
        let (Some(value), now) = (make(&mut Vec::from_iter(words.iter())), self.now) else {
            return false;
        };
        self.write(key).set_object(value.into(), None).touch(now);
        true
    }

    /// Replaces whatever the key holds, deadline included, and notes that as `event`. A vacant
    /// value deletes the key. Returns whether anything changed, and so needs logging.
    pub(crate) fn store<T: Variant>(
        &mut self,
        key: &[u8],
        value: T,
        topic: Topic,
        event: &'static str,
    ) -> bool {
        let now = self.now;
        let mut cell = self.write(key);
        if !value.is_vacant() {
            cell.set_object(value.into(), None).touch(now);
            self.wrote(key, topic, event, 1);
        } else if cell.remove().is_some() {
            self.wrote(key, Topic::GENERIC, "del", 1);
        } else {
            return false;
        }
        true
    }
}
