//! A key with its value and deadline, in one reference-counted allocation.

mod block;

use std::fmt;
use std::mem;

use lastwrite_base::UnixMillis;

use self::block::{Block, Contents, Parts};
use crate::allocator::block;
use crate::usage::Usage;
use crate::{Compaction, Hash, LongString, Object, Relocate, Str, Value, Variant, WrongType};

/// Strings up to this long lie beside their key. Changing such a string's length copies it.
const MAX_INLINE_LEN: usize = 8 * 1024;
/// The longest string that Redis calls `embstr`.
pub(crate) const MAX_EMBEDDED_LEN: usize = 44;

/// A key, its value and its deadline. A clone is a pointer, and never sees later changes.
#[derive(Clone)]
pub struct Entry(Block<Owned>);

/// A value that is not a short string.
#[derive(Clone)]
enum Owned {
    Long(LongString),
    Object(Object),
}

// Every collection pays for the largest, so the rarer types have a box of their own.
const _: () = assert!(size_of::<Owned>() <= 32);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Eight little-endian bytes.
    Integer,
    Text,
    /// Text that was changed in part.
    Edited,
}

impl<'a> Contents<'a, Owned> {
    #[inline]
    fn inline(form: Form, inline: &'a [u8], deadline: Option<UnixMillis>) -> Self {
        Self { form, usage: Usage::default(), deadline, owned: None, inline }
    }

    fn owning(owned: Owned, deadline: Option<UnixMillis>) -> Self {
        Self { owned: Some(owned), ..Self::inline(Form::Text, &[], deadline) }
    }

    /// An integer is written into `scratch`.
    #[inline]
    fn of(value: Value<'a>, deadline: Option<UnixMillis>, scratch: &'a mut [u8; 8]) -> Self {
        let owned = match value {
            Value::String(Str::Integer(integer)) => {
                *scratch = integer.to_le_bytes();
                return Self::inline(Form::Integer, scratch, deadline);
            }
            Value::String(Str::Bytes(bytes)) if bytes.len() <= MAX_INLINE_LEN => {
                return Self::inline(Form::Text, bytes, deadline);
            }
            Value::String(Str::Bytes(bytes)) => Owned::Long(LongString::new(bytes)),
            Value::String(Str::Long(long)) => Owned::Long(long.clone()),
            Value::Object(object) => Owned::Object(object.clone()),
        };
        Self::owning(owned, deadline)
    }
}

impl Entry {
    #[inline]
    pub fn new(key: &[u8], value: Value, deadline: Option<UnixMillis>) -> Self {
        Self(Block::new(key, Contents::of(value, deadline, &mut [0; 8])))
    }

    pub fn holding(key: &[u8], object: Object, deadline: Option<UnixMillis>) -> Self {
        Self(Block::new(key, Contents::owning(Owned::Object(object), deadline)))
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.0.key_and_inline().0
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        let inline = self.0.key_and_inline().1;
        match (self.0.owned(), self.0.form(), inline.first_chunk()) {
            (Some(Owned::Object(object)), ..) => Value::Object(object),
            (Some(Owned::Long(long)), ..) => Value::String(Str::Long(long)),
            (None, Form::Integer, Some(bytes)) => i64::from_le_bytes(*bytes).into(),
            (None, ..) => Value::String(Str::Bytes(inline)),
        }
    }

    #[inline]
    pub fn string(&self) -> Result<Str<'_>, WrongType> {
        if let Value::String(string) = self.value() { Ok(string) } else { Err(WrongType) }
    }

    #[inline]
    pub fn get<T: Variant>(&self) -> Result<&T, WrongType> {
        match self.0.owned() {
            Some(Owned::Object(object)) => T::of(object).ok_or(WrongType),
            _ => Err(WrongType),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.0.deadline()
    }

    /// The earliest deadline among the fields of a hash.
    #[inline]
    pub fn field_deadline(&self) -> Option<UnixMillis> {
        self.get::<Hash>().ok()?.earliest_deadline()
    }

    /// Whether the deadline has passed. A key lives through the millisecond of its deadline.
    #[inline]
    pub fn is_due(&self, now: UnixMillis) -> bool {
        self.deadline().is_some_and(|deadline| deadline < now)
    }

    /// The name that Redis's `OBJECT ENCODING` gives such a value.
    pub fn encoding(&self) -> &'static str {
        match self.value() {
            Value::Object(object) => object.encoding(),
            Value::String(Str::Integer(_)) => "int",
            _ if self.0.form() == Form::Edited => "raw",
            Value::String(string) if string.len() <= MAX_EMBEDDED_LEN => "embstr",
            Value::String(_) => "raw",
        }
    }

    #[inline]
    pub fn usage(&self) -> &Usage {
        self.0.usage()
    }

    /// Notes an access, to the second.
    #[inline]
    pub fn touch(&self, now: UnixMillis) {
        self.usage().touch(now);
    }

    /// Reads the pointer without following it.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.0.address()
    }

    /// Starts to bring its first `lines` into the processor's cache.
    #[inline]
    pub(crate) fn prefetch(&self, lines: usize) {
        (0..lines).for_each(|line| self.0.prefetch(line));
    }

    /// The same value and deadline under another key.
    pub(crate) fn with_key(&self, key: &[u8]) -> Self {
        Self(Block::new(key, self.contents(self.0.owned().cloned())))
    }

    fn contents(&self, owned: Option<Owned>) -> Contents<'_, Owned> {
        let (usage, inline) = (self.usage().clone(), self.0.key_and_inline().1);
        Contents { form: self.0.form(), usage, deadline: self.deadline(), owned, inline }
    }

    /// The bytes that the entry takes, with its value.
    #[inline]
    pub fn footprint(&self) -> usize {
        let owned = match self.0.owned() {
            None => 0,
            Some(Owned::Long(long)) => long.footprint(),
            Some(Owned::Object(object)) => object.footprint(),
        };
        block(self.allocation_len()) + owned
    }

    #[inline]
    pub(crate) fn allocation_len(&self) -> usize {
        self.0.allocation_len()
    }

    fn copy(&self) -> Self {
        self.with_key(self.key())
    }

    pub(crate) fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        match (self.0.parts(), deadline) {
            (Some(Parts { deadline: Some(old), .. }), Some(new)) => *old = new,
            (Some(Parts { deadline: None, .. }), None) => {}
            (parts, _) => {
                let placeholder = Owned::Long(LongString::default());
                let taken = parts.and_then(|it| Some(mem::replace(it.owned?, placeholder)));
                let contents = self.contents(taken.or_else(|| self.0.owned().cloned()));
                *self = Self(Block::new(self.key(), Contents { deadline, ..contents }));
            }
        }
    }

    #[inline]
    pub(crate) fn overwrite(&mut self, value: Value, deadline: Option<UnixMillis>) {
        let scratch = &mut [0; 8];
        let new = Contents::of(value, deadline, scratch);
        if let Some(Parts { form, deadline: old, owned: None, inline }) = self.0.parts()
            && (new.owned.is_none() && inline.len() == new.inline.len())
            && old.is_some() == deadline.is_some()
        {
            *form = new.form;
            old.into_iter().zip(deadline).for_each(|(old, new)| *old = new);
            return inline.copy_from_slice(new.inline);
        }
        *self = Self(Block::new(self.key(), Contents { usage: self.usage().clone(), ..new }));
    }

    /// Overwrites the string from `offset`, first growing it with zeros as far as needed.
    pub(crate) fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        let string = self.string().expect("the caller has checked the type");
        let end = offset + bytes.len();
        if matches!(string, Str::Bytes(inline) if end <= inline.len()) {
            self.parts().inline[offset..end].copy_from_slice(bytes);
        } else if self.0.owned().is_none() {
            let mut text = string.to_bytes().into_owned();
            if end <= MAX_INLINE_LEN {
                text.resize(text.len().max(end), 0);
                text[offset..end].copy_from_slice(bytes);
                self.overwrite(Value::String(Str::Bytes(&text)), self.deadline());
            } else {
                self.overwrite(Value::String(Str::Long(&LongString::new(&text))), self.deadline());
            }
        }
        let parts = self.parts();
        *parts.form = Form::Edited;
        if let Some(Owned::Long(long)) = parts.owned {
            long.write_at(offset, bytes);
        }
    }

    /// Returns what `change` does, and whether it left the value vacant.
    #[inline]
    pub(crate) fn edit_as<T: Variant, R>(&mut self, change: impl FnOnce(&mut T) -> R) -> (R, bool) {
        let value = match self.parts().owned {
            Some(Owned::Object(object)) => T::of_mut(object),
            _ => None,
        };
        let value = value.expect("the caller has checked the type");
        (change(value), value.is_vacant())
    }

    /// Copies the entry first if it is shared.
    #[inline]
    fn parts(&mut self) -> Parts<'_, Owned> {
        if !self.0.is_unique() {
            *self = self.copy();
        }
        self.0.parts().expect("the entry was just made unique")
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("key", &lastwrite_resp::quote(self.key()))
            .field("value", &self.value())
            .field("deadline", &self.deadline())
            .finish()
    }
}

impl Relocate for Entry {
    fn relocate(&mut self, round: &mut Compaction) {
        if self.0.is_unique() {
            round.evacuate(self, self.allocation_len(), Self::address, Self::copy);
            self.parts().owned.into_iter().for_each(|owned| owned.relocate(round));
        }
    }
}

impl Relocate for Owned {
    fn relocate(&mut self, round: &mut Compaction) {
        /// A larger value would hold the clients up.
        const MOST_ELEMENTS: usize = 8192;
        match self {
            Self::Long(long) => long.relocate(round),
            Self::Object(object) if object.element_count() <= MOST_ELEMENTS => {
                object.relocate(round)
            }
            Self::Object(_) => {}
        }
    }
}
