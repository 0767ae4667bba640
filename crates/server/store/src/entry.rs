//! A key with its value and deadline, in one reference-counted allocation.

use std::fmt;
use std::hint::black_box;

use lastwrite_base::UnixMillis;
use triomphe::{Arc, ThinArc};

use crate::allocator::block;
use crate::usage::Usage;
use crate::warming::CACHE_LINE_LEN;
use crate::{Compaction, Hash, LongString, Object, Relocate, Str, Value, Variant, WrongType};

/// Strings up to this long lie beside their key. Changing such a string's length copies it.
const MAX_INLINE_LEN: usize = 8 * 1024;
/// The longest string that Redis calls `embstr`.
pub(crate) const MAX_EMBEDDED_LEN: usize = 44;

/// A key, its value and its deadline. A clone is a pointer, and never sees later changes.
#[derive(Clone)]
pub struct Entry(ThinArc<Header, u8>);

/// Followed by the key, then by `inline_len` bytes of value.
#[derive(Clone)]
struct Header {
    deadline: UnixMillis,
    /// Apart from `deadline` because an `Option` would cost every key eight more bytes.
    has_deadline: bool,
    /// A value that is not inline.
    boxed: Option<Box<Boxed>>,
    usage: Usage,
    inline_len: u16,
    form: Form,
}

#[derive(Clone)]
enum Boxed {
    Long(LongString),
    Object(Object),
}

// Every collection pays for the largest, so those of modules have a box of their own.
const _: () = assert!(size_of::<Boxed>() <= 48);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Eight little-endian bytes.
    Integer,
    Text,
    /// Text that was changed in part.
    Edited,
}

impl Header {
    fn new(form: Form, inline_len: usize, deadline: Option<UnixMillis>) -> Self {
        Self {
            deadline: deadline.unwrap_or_default(),
            has_deadline: deadline.is_some(),
            boxed: None,
            usage: Usage::default(),
            inline_len: inline_len.try_into().expect("inline values are short"),
            form,
        }
    }

    fn boxing(boxed: Boxed, deadline: Option<UnixMillis>) -> Self {
        Self { boxed: Some(Box::new(boxed)), ..Self::new(Form::Text, 0, deadline) }
    }
}

/// Gives `build` the header and the inline bytes that store a value.
#[inline]
fn lay_out<T>(
    value: Value,
    deadline: Option<UnixMillis>,
    build: impl FnOnce(Header, &[u8]) -> T,
) -> T {
    let boxed = match value {
        Value::String(Str::Integer(integer)) => {
            return build(Header::new(Form::Integer, 8, deadline), &integer.to_le_bytes());
        }
        Value::String(Str::Bytes(bytes)) if bytes.len() <= MAX_INLINE_LEN => {
            return build(Header::new(Form::Text, bytes.len(), deadline), bytes);
        }
        Value::String(Str::Bytes(bytes)) => Boxed::Long(LongString::new(bytes)),
        Value::String(Str::Long(long)) => Boxed::Long(long.clone()),
        Value::Object(object) => Boxed::Object(object.clone()),
    };
    build(Header::boxing(boxed, deadline), &[])
}

impl Entry {
    pub fn new(key: &[u8], value: Value, deadline: Option<UnixMillis>) -> Self {
        lay_out(value, deadline, |header, inline| Self::assemble(header, key, inline))
    }

    pub fn holding(key: &[u8], object: Object, deadline: Option<UnixMillis>) -> Self {
        Self::assemble(Header::boxing(Boxed::Object(object), deadline), key, &[])
    }

    fn assemble(header: Header, key: &[u8], inline: &[u8]) -> Self {
        let zeros = std::iter::repeat_n(0, key.len() + inline.len());
        let mut entry = Self(ThinArc::from_header_and_iter(header, zeros));
        entry.edit(|_, bytes| {
            bytes[..key.len()].copy_from_slice(key);
            bytes[key.len()..].copy_from_slice(inline);
        });
        entry
    }

    #[inline]
    fn header(&self) -> &Header {
        &self.0.header.header
    }

    #[inline]
    fn key_and_inline(&self) -> (&[u8], &[u8]) {
        self.0.slice.split_at(self.0.slice.len() - usize::from(self.header().inline_len))
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.key_and_inline().0
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        let inline = self.key_and_inline().1;
        match (self.header().boxed.as_deref(), self.header().form, inline.first_chunk()) {
            (Some(Boxed::Object(object)), ..) => Value::Object(object),
            (Some(Boxed::Long(long)), ..) => Value::String(Str::Long(long)),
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
        match self.header().boxed.as_deref() {
            Some(Boxed::Object(object)) => T::of(object).ok_or(WrongType),
            _ => Err(WrongType),
        }
    }

    #[inline]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.header().has_deadline.then_some(self.header().deadline)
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
            _ if self.header().form == Form::Edited => "raw",
            Value::String(string) if string.len() <= MAX_EMBEDDED_LEN => "embstr",
            Value::String(_) => "raw",
        }
    }

    #[inline]
    pub fn usage(&self) -> &Usage {
        &self.header().usage
    }

    /// Notes an access, to the second.
    #[inline]
    pub fn touch(&self, now: UnixMillis) {
        self.usage().touch(now);
    }

    /// Reads the pointer without following it.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.0.heap_ptr().addr()
    }

    /// Brings the first few hundred bytes into the processor's cache. The processor fetches ahead
    /// by itself once a longer copy is under way.
    #[inline]
    pub(crate) fn warm_contents(&self) {
        let bytes = &self.0.slice;
        let last = bytes.len().saturating_sub(1);
        for line in 0..6 {
            black_box(bytes.get(last.min(line * CACHE_LINE_LEN)).copied());
        }
    }

    /// The same value and deadline under another key.
    pub(crate) fn with_key(&self, key: &[u8]) -> Self {
        Self::assemble(self.header().clone(), key, self.key_and_inline().1)
    }

    /// The bytes that the entry takes: its header, reference count and length, and its contents.
    #[inline]
    pub fn footprint(&self) -> usize {
        let boxed = match self.header().boxed.as_deref() {
            None => 0,
            Some(Boxed::Long(long)) => block(size_of::<Boxed>()) + long.footprint(),
            Some(Boxed::Object(object)) => block(size_of::<Boxed>()) + object.footprint(),
        };
        block(self.allocation_len()) + boxed
    }

    #[inline]
    fn allocation_len(&self) -> usize {
        size_of::<Header>() + 2 * size_of::<u64>() + self.0.slice.len()
    }

    fn copy(&self) -> Self {
        Self(ThinArc::from_header_and_slice(self.header().clone(), &self.0.slice))
    }

    pub(crate) fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        self.edit(|header, _| {
            header.deadline = deadline.unwrap_or_default();
            header.has_deadline = deadline.is_some();
        });
    }

    #[inline]
    pub(crate) fn overwrite(&mut self, value: Value, deadline: Option<UnixMillis>) {
        lay_out(value, deadline, |mut new_header, inline| {
            new_header.usage = self.usage().clone();
            let key_len = self.key().len();
            if new_header.inline_len != self.header().inline_len {
                return *self = Self::assemble(new_header, self.key(), inline);
            }
            self.edit(|header, bytes| {
                *header = new_header;
                bytes[key_len..].copy_from_slice(inline);
            });
        });
    }

    /// Overwrites the string from `offset`, first growing it with zeros as far as needed.
    pub(crate) fn write_at(&mut self, offset: usize, bytes: &[u8]) {
        let string = self.string().expect("the caller has checked the type");
        let end = offset + bytes.len();
        if matches!(string, Str::Bytes(inline) if end <= inline.len()) {
            let start = self.key().len() + offset;
            self.edit(|_, stored| stored[start..][..bytes.len()].copy_from_slice(bytes));
        } else if self.header().boxed.is_none() {
            let mut text = string.to_bytes().into_owned();
            if end <= MAX_INLINE_LEN {
                text.resize(text.len().max(end), 0);
                text[offset..end].copy_from_slice(bytes);
                self.overwrite(Value::String(Str::Bytes(&text)), self.deadline());
            } else {
                self.overwrite(Value::String(Str::Long(&LongString::new(&text))), self.deadline());
            }
        }
        self.edit(|header, _| {
            header.form = Form::Edited;
            if let Some(Boxed::Long(long)) = header.boxed.as_deref_mut() {
                long.write_at(offset, bytes);
            }
        });
    }

    /// Returns what `change` does, and whether it left the value vacant.
    #[inline]
    pub(crate) fn edit_as<T: Variant, R>(&mut self, change: impl FnOnce(&mut T) -> R) -> (R, bool) {
        let changed = self.edit(|header, _| {
            let Some(Boxed::Object(object)) = header.boxed.as_deref_mut() else { return None };
            T::of_mut(object).map(|value| (change(value), value.is_vacant()))
        });
        changed.expect("the caller has checked the type")
    }

    /// Changes the entry in place, copying it first if it is shared.
    #[inline]
    fn edit<R>(&mut self, change: impl FnOnce(&mut Header, &mut [u8]) -> R) -> R {
        if !self.0.with_arc(Arc::is_unique) {
            *self = self.copy();
        }
        self.0.with_arc_mut(|arc| {
            let unique = Arc::get_mut(arc).expect("the entry was just made unique");
            // The header and the bytes cannot be borrowed at once, so the header steps out.
            let mut header =
                std::mem::replace(unique.header_mut(), Header::new(Form::Text, 0, None));
            let result = change(&mut header, unique.slice_mut());
            *unique.header_mut() = header;
            result
        })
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
        if self.0.with_arc(Arc::is_unique) {
            round.evacuate(self, self.allocation_len(), Self::address, Self::copy);
            self.edit(|header, _| header.boxed.relocate(round));
        }
    }
}

impl Relocate for Boxed {
    fn relocate(&mut self, round: &mut Compaction) {
        /// A larger value would hold the clients up.
        const MOST_ELEMENTS: usize = 1024;
        match self {
            Self::Long(long) => long.relocate(round),
            Self::Object(object) if object.element_count() <= MOST_ELEMENTS => {
                object.relocate(round)
            }
            Self::Object(_) => {}
        }
    }
}
