//! The values that are not strings, and what the keyspace needs to know of each.

use crate::allocator::block;
use crate::digest::Digest;
use crate::{Compaction, Relocate};

/// A value other than a string.
///
/// `Clone` is the copy-on-write step: it shares all but a small part, however large the value.
pub trait Collection: Clone {
    /// The name that `TYPE` gives.
    const TYPE_NAME: &'static str;

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// The bytes that it takes on the heap. Counted from the data, and known without a walk.
    fn footprint(&self) -> usize;

    /// What Redis would take for it. The types that Redis leaves to modules count as they do here.
    fn redis_footprint(&self) -> usize {
        self.footprint()
    }

    /// The number of elements, which is what freeing it costs.
    fn element_count(&self) -> usize;

    /// Whether its key ceases to exist, as an empty list's does.
    fn is_vacant(&self) -> bool {
        self.element_count() == 0
    }

    /// Adds the type's number and its contents, as Redis's `DEBUG DIGEST` does.
    fn digest(&self, digest: &mut Digest);
}

/// A collection that a key can hold.
pub trait Variant: Collection + Into<Object> {
    fn of(object: &Object) -> Option<&Self>;
    fn of_mut(object: &mut Object) -> Option<&mut Self>;
}

/// The key holds a value of another type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

macro_rules! objects {
    ($($name:ident: $stored:ty,)*) => {
        #[derive(Clone, Debug)]
        pub enum Object {
            $($name($stored),)*
        }

        impl Object {
            pub fn type_name(&self) -> &'static str {
                match self { $(Self::$name(_) => crate::$name::TYPE_NAME,)* }
            }

            pub fn element_count(&self) -> usize {
                match self { $(Self::$name(value) => value.element_count(),)* }
            }

            pub(crate) fn encoding(&self) -> &'static str {
                match self { $(Self::$name(value) => <crate::$name as Collection>::encoding(value),)* }
            }

            pub(crate) fn footprint(&self) -> usize {
                match self {
                    $(Self::$name(value) => {
                        let (own, stored) = (size_of::<crate::$name>(), size_of::<$stored>());
                        <crate::$name as Collection>::footprint(value)
                            + if stored < own { block(own) } else { 0 }
                    })*
                }
            }

            pub(crate) fn relocate(&mut self, round: &mut Compaction) {
                match self { $(Self::$name(value) => value.relocate(round),)* }
            }

            pub(crate) fn redis_footprint(&self) -> usize {
                match self { $(Self::$name(value) => value.redis_footprint(),)* }
            }

            pub(crate) fn digest(&self, digest: &mut Digest) {
                match self { $(Self::$name(value) => <crate::$name as Collection>::digest(value, digest),)* }
            }
        }

        $(impl From<crate::$name> for Object {
            fn from(value: crate::$name) -> Self {
                Self::$name(<$stored>::from(value))
            }
        }

        impl Variant for crate::$name {
            #[inline]
            fn of(object: &Object) -> Option<&Self> {
                if let Object::$name(value) = object { Some(value) } else { None }
            }

            #[inline]
            fn of_mut(object: &mut Object) -> Option<&mut Self> {
                if let Object::$name(value) = object { Some(value) } else { None }
            }
        })*
    };
}

objects! {
    Hash: crate::Hash,
    List: crate::List,
    Set: crate::Set,
    Stream: Box<crate::Stream>,
    SortedSet: crate::SortedSet,
    Bloom: Box<crate::Bloom>,
    CountingBloom: Box<crate::CountingBloom>,
    Cuckoo: Box<crate::Cuckoo>,
    Series: Box<crate::Series>,
}

impl Relocate for crate::Bloom {}
impl Relocate for crate::CountingBloom {}
impl Relocate for crate::Cuckoo {}
impl Relocate for crate::Series {}
