//! Enums whose variants go by a name outside the code.

/// Each line gives a variant, its name and its documentation.
macro_rules! catalogue {
    ($(#[$doc:meta])* $set:ident { $($variant:ident = $name:literal, $meaning:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $set {
            $(#[doc = $meaning] $variant,)*
        }

        impl $set {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

pub(crate) use catalogue;
