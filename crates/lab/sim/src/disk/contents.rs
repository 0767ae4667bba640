//! The bytes of one file, as the page cache shows them.

use std::io;
use std::ops::Range;

use fastrand::Rng;
use lastwrite_disk::{Inode, Remains};

use crate::clock::SimTime;

#[derive(Default)]
pub(super) struct Contents {
    pub(super) cache: Vec<u8>,
    pub(super) inode: Inode<SimTime, Vec<u8>>,
}

impl Contents {
    pub(super) fn len(&self) -> u64 {
        self.cache.len() as u64
    }

    pub(super) fn truncate(&mut self, new_len: u64, now: SimTime) -> io::Result<()> {
        self.inode.truncate(self.len(), new_len, now, |uncut, cut, holes| {
            zero(&mut self.cache, holes);
            let cut = &self.cache[cut.start as usize..cut.end as usize];
            uncut.get_or_insert_default().splice(..0, cut.iter().copied());
            Ok(())
        })?;
        self.cache.resize(new_len as usize, 0);
        Ok(())
    }

    pub(super) fn lose_power(&mut self, tear: Option<&mut Rng>) {
        let inode = std::mem::take(&mut self.inode);
        let Remains { len, zeros, uncut } = inode.lose_power(self.len(), tear);
        self.cache.truncate(len as usize);
        zero(&mut self.cache, zeros);
        self.cache.extend(uncut.unwrap_or_default());
    }
}

fn zero(bytes: &mut [u8], ranges: Vec<Range<u64>>) {
    ranges.into_iter().for_each(|it| bytes[it.start as usize..it.end as usize].fill(0));
}
