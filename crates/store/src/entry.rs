//! A key with its value and deadline, in one reference-counted allocation.

use std::fmt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use triomphe::{Arc, ThinArc};

use crate::{LongString, Str, UnixMillis, Value};

/// Strings up to this long lie beside their key. Changing such a string's length copies it.
const MAX_INLINE_LEN: usize = 8 * 1024;
/// The longest string that Redis calls `embstr`.
const MAX_EMBEDDED_LEN: usize = 44;
const NEVER_ACCESSED: u32 = 0;

/// A key, its value and its deadline. A clone is a pointer, and never sees later changes.
#[derive(Clone)]
pub struct Entry(ThinArc<Header, u8>);

/// Followed by the key, then by `inline_len` bytes of value.
struct Header {
    deadline: UnixMillis,
    /// Apart from `deadline` because an `Option` would cost every key eight more bytes.
    has_deadline: bool,
    /// A value that is not inline.
    boxed: Option<Box<LongString>>,
    /// Unix seconds. Atomic, so that reading an entry which a snapshot shares copies nothing.
    accessed: AtomicU32,
    inline_len: u16,
    form: Form,
}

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
            accessed: AtomicU32::new(NEVER_ACCESSED),
            inline_len: inline_len.try_into().expect("inline values are short"),
            form,
        }
    }
}

impl Clone for Header {
    fn clone(&self) -> Self {
        let accessed = AtomicU32::new(self.accessed.load(Relaxed));
        Self { boxed: self.boxed.clone(), accessed, ..*self }
    }
}

/// Gives `build` the header and the inline bytes that store a value.
#[inline]
fn lay_out<T>(
    Value::String(string): Value,
    deadline: Option<UnixMillis>,
    build: impl FnOnce(Header, &[u8]) -> T,
) -> T {
    let long = match string {
        Str::Integer(integer) => {
            return build(Header::new(Form::Integer, 8, deadline), &integer.to_le_bytes());
        }
        Str::Bytes(bytes) if bytes.len() <= MAX_INLINE_LEN => {
            return build(Header::new(Form::Text, bytes.len(), deadline), bytes);
        }
        Str::Bytes(bytes) => LongString::new(bytes),
        Str::Long(long) => long.clone(),
    };
    build(Header { boxed: Some(Box::new(long)), ..Header::new(Form::Text, 0, deadline) }, &[])
}

impl Entry {
    pub(crate) fn new(key: &[u8], value: Value, deadline: Option<UnixMillis>) -> Self {
        lay_out(value, deadline, |header, inline| Self::assemble(header, key, inline))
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
        Value::String(match (&self.header().boxed, self.header().form, inline.first_chunk()) {
            (Some(long), ..) => Str::Long(long),
            (None, Form::Integer, Some(bytes)) => Str::Integer(i64::from_le_bytes(*bytes)),
            (None, ..) => Str::Bytes(inline),
        })
    }

    #[inline]
    pub fn deadline(&self) -> Option<UnixMillis> {
        self.header().has_deadline.then_some(self.header().deadline)
    }

    /// Whether the deadline has passed. A key lives through the millisecond of its deadline.
    #[inline]
    pub fn is_due(&self, now: UnixMillis) -> bool {
        self.deadline().is_some_and(|deadline| deadline < now)
    }

    /// The name that Redis's `OBJECT ENCODING` gives such a value.
    pub fn encoding(&self) -> &'static str {
        match self.value() {
            Value::String(Str::Integer(_)) => "int",
            _ if self.header().form == Form::Edited => "raw",
            Value::String(string) if string.len() <= MAX_EMBEDDED_LEN => "embstr",
            Value::String(_) => "raw",
        }
    }

    /// Notes an access, to the second.
    #[inline]
    pub fn touch(&self, now: UnixMillis) {
        let seconds = (now.0 / 1000).clamp(1, u32::MAX.into());
        self.header().accessed.store(seconds as u32, Relaxed);
    }

    /// When `touch` was last called.
    pub fn last_access(&self) -> Option<UnixMillis> {
        let seconds = self.header().accessed.load(Relaxed);
        (seconds != NEVER_ACCESSED).then(|| UnixMillis(i64::from(seconds) * 1000))
    }

    /// The same value and deadline under another key.
    pub(crate) fn with_key(&self, key: &[u8]) -> Self {
        Self::assemble(self.header().clone(), key, self.key_and_inline().1)
    }

    /// The bytes that the entry takes: its header, reference count and length, and its contents.
    #[inline]
    pub(crate) fn footprint(&self) -> usize {
        let boxed = self.header().boxed.as_ref().map_or(0, |long| long.len());
        size_of::<Header>() + 2 * size_of::<u64>() + self.0.slice.len() + boxed
    }

    pub(crate) fn set_deadline(&mut self, deadline: Option<UnixMillis>) {
        self.edit(|header, _| {
            header.deadline = deadline.unwrap_or_default();
            header.has_deadline = deadline.is_some();
        });
    }

    #[inline]
    pub(crate) fn overwrite(&mut self, value: Value, deadline: Option<UnixMillis>) {
        lay_out(value, deadline, |new_header, inline| {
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
        let Value::String(string) = self.value();
        let end = offset + bytes.len();
        if self.header().boxed.is_none() {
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
            if let Some(long) = &mut header.boxed {
                long.write_at(offset, bytes);
            }
        });
    }

    /// Changes the entry in place, copying it first if it is shared.
    #[inline]
    fn edit(&mut self, change: impl FnOnce(&mut Header, &mut [u8])) {
        if !self.0.with_arc(Arc::is_unique) {
            self.0 = ThinArc::from_header_and_slice(self.header().clone(), &self.0.slice);
        }
        self.0.with_arc_mut(|arc| {
            let unique = Arc::get_mut(arc).expect("the entry was just made unique");
            // The header and the bytes cannot be borrowed at once, so the header steps out.
            let mut header =
                std::mem::replace(unique.header_mut(), Header::new(Form::Text, 0, None));
            change(&mut header, unique.slice_mut());
            *unique.header_mut() = header;
        });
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
