//! Where Redis 7.2 differs from our server in a way that changes what survives. A prediction
//! needs these differences, and the server as it ships has none of them.

macro_rules! quirks {
    ($($variant:ident = $name:literal, $what:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Quirk {
            $(#[doc = $what] $variant,)*
        }

        impl Quirk {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What Redis does, as a sentence without its full stop.
            pub fn what(self) -> &'static str {
                match self { $(Self::$variant => $what,)* }
            }
        }
    };
}

quirks! {
    // Persistence
    TornTransactionKept = "torn-transaction-kept",
        "A boot cuts a torn command off the AOF, but keeps the MULTI before it";

    // Replication and memory

    // Sentinel
}

/// The server that a node or a Sentinel behaves as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// Our server as it ships.
    #[default]
    Lastwrite,
    /// Only the simulator chooses this one.
    Redis72,
}

impl Profile {
    pub const ALL: &[Self] = &[Self::Redis72, Self::Lastwrite];

    /// The quirk is named at each switch, so that a search finds the code of every row.
    #[inline]
    pub fn has(self, _: Quirk) -> bool {
        self == Self::Redis72
    }

    /// The value of a scenario's `server` key.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lastwrite => "lastwrite",
            Self::Redis72 => "redis-7.2",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|profile| profile.name() == name)
    }

    /// The server's name in a report.
    pub fn title(self) -> &'static str {
        match self {
            Self::Lastwrite => concat!("Lastwrite ", env!("CARGO_PKG_VERSION")),
            Self::Redis72 => "Redis 7.2",
        }
    }
}
