//! Converts between a directive's text and the type of its field.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use lastwrite_base::Endpoint;

use crate::config::{
    Access, BufferLimit, BufferLimits, DisklessLoad, Fsync, LogLevel, PropagationErrors, SavePoint,
};
use crate::lossless::{Member, Membership};
use crate::memory::EvictionPolicy;
use crate::service::{FileMode, Supervision};
use crate::syntax::{Refusal, format_memory, not_one_of, parse_memory};

const MAX_BIND_ADDRESSES: usize = 16;

/// The type of a field of `Config`.
pub(crate) trait Setting {
    /// Takes a value that the directive's syntax has normalised. A refusal changes nothing.
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal>;

    /// The value as `CONFIG GET` shows it.
    fn render(&self) -> Vec<u8>;

    /// The value as a file gives it: one item for each line.
    fn lines(&self) -> Vec<Vec<u8>> {
        vec![self.render()]
    }
}

fn text(value: &[u8]) -> Result<&str, Refusal> {
    str::from_utf8(value).map_err(|_| "argument must be UTF-8 text".into())
}

fn words(value: &[u8]) -> Result<Vec<&str>, Refusal> {
    Ok(if value.is_empty() { Vec::new() } else { text(value)?.split(' ').collect() })
}

/// Parses a count that Redis keeps in a signed integer.
fn count(word: &str) -> Option<u64> {
    word.parse::<i64>().ok()?.try_into().ok()
}

macro_rules! parsed_settings {
    ($($type:ty),*) => {$(
        impl Setting for $type {
            fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
                *self = text(value)?.parse::<Self>().map_err(|error| error.to_string())?;
                Ok(())
            }

            fn render(&self) -> Vec<u8> {
                self.to_string().into_bytes()
            }
        }
    )*};
}

parsed_settings!(i32, i64, u16, u32, u64, usize, IpAddr, String);

macro_rules! keyword_setting {
    ($type:ty { $($keyword:literal => $value:path),* }) => {
        impl Setting for $type {
            fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
                *self = match str::from_utf8(&value.to_ascii_lowercase()) {
                    $(Ok($keyword) => $value,)*
                    _ => return Err(not_one_of(&[$($keyword),*])),
                };
                Ok(())
            }

            fn render(&self) -> Vec<u8> {
                match self {
                    $($value => $keyword.into(),)*
                }
            }
        }
    };
}

keyword_setting!(Access { "no" => Self::No, "yes" => Self::Yes, "local" => Self::Local });
keyword_setting!(Fsync { "everysec" => Self::Everysec, "always" => Self::Always, "no" => Self::No });
keyword_setting!(DisklessLoad {
    "disabled" => Self::Disabled, "on-empty-db" => Self::OnEmptyDb, "swapdb" => Self::Swapdb,
    "flushdb" => Self::Flushdb, "flush-before-load" => Self::FlushBeforeLoad
});
keyword_setting!(PropagationErrors {
    "ignore" => Self::Ignore, "panic" => Self::Panic, "panic-on-replicas" => Self::PanicOnReplicas
});
keyword_setting!(EvictionPolicy {
    "volatile-lru" => Self::VolatileLru, "volatile-lfu" => Self::VolatileLfu,
    "volatile-random" => Self::VolatileRandom, "volatile-ttl" => Self::VolatileTtl,
    "allkeys-lru" => Self::AllKeysLru, "allkeys-lfu" => Self::AllKeysLfu,
    "allkeys-random" => Self::AllKeysRandom, "noeviction" => Self::NoEviction
});
keyword_setting!(LogLevel {
    "debug" => Self::Debug, "verbose" => Self::Verbose, "notice" => Self::Notice,
    "warning" => Self::Warning, "nothing" => Self::Nothing
});

keyword_setting!(Supervision {
    "upstart" => Self::Upstart, "systemd" => Self::Systemd, "auto" => Self::Auto, "no" => Self::No
});

impl Setting for FileMode {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let bits = u32::from_str_radix(text(value)?, 8).ok().filter(|bits| *bits <= 0o777);
        *self = Self(bits.ok_or("argument must be an octal number between 0 and 777")?);
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        format!("{:o}", self.0).into_bytes()
    }
}

impl Setting for bool {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        *self = value == b"yes";
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        if *self { "yes" } else { "no" }.into()
    }
}

/// Every honoured directive that holds a time counts in seconds.
impl Setting for Duration {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let mut seconds = 0_u64;
        seconds.assign(value)?;
        *self = Self::from_secs(seconds);
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.as_secs().render()
    }
}

impl Setting for Vec<u8> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        *self = value.to_vec();
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.clone()
    }
}

impl Setting for PathBuf {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        if value.is_empty() {
            return Err("No such file or directory".into());
        }
        *self = text(value)?.into();
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.as_os_str().as_encoded_bytes().to_vec()
    }
}

/// The empty value turns an optional setting off.
impl<T: Setting + Default> Setting for Option<T> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let mut inner = T::default();
        *self = if value.is_empty() { None } else { inner.assign(value).map(|()| Some(inner))? };
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.as_ref().map(T::render).unwrap_or_default()
    }
}

/// The addresses of `bind`.
impl Setting for Vec<String> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let addresses = words(value)?;
        if addresses.len() > MAX_BIND_ADDRESSES {
            return Err("Too many bind addresses specified.".into());
        }
        *self = addresses.into_iter().map(str::to_owned).collect();
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.join(" ").into_bytes()
    }
}

impl Setting for Option<Endpoint> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let [host, port] = words(value)?[..] else {
            return Err("wrong number of arguments".into());
        };
        *self = if value.eq_ignore_ascii_case(b"no one") {
            None
        } else {
            let port = port.parse().map_err(|_| "Invalid master port")?;
            Some(Endpoint { host: host.to_owned(), port })
        };
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.as_ref().map(|at| format!("{} {}", at.host, at.port).into_bytes()).unwrap_or_default()
    }

    fn lines(&self) -> Vec<Vec<u8>> {
        vec![if self.is_some() { self.render() } else { "no one".into() }]
    }
}

impl Setting for Membership {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        *self = Self::parse(text(value)?)?;
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.to_string().into_bytes()
    }
}

impl Setting for Option<Member> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        *self = match text(value)? {
            "" => None,
            text => Some(Member::parse(text).ok_or("argument must be host:port")?),
        };
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.as_ref().map(Member::to_string).unwrap_or_default().into_bytes()
    }
}

impl Setting for Vec<SavePoint> {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let point = |pair: &[&str]| {
            let seconds = count(pair[0]).filter(|&seconds| seconds > 0)?;
            Some(SavePoint { after: Duration::from_secs(seconds), changes: count(pair.get(1)?)? })
        };
        let points: Option<Self> = words(value)?.chunks(2).map(point).collect();
        *self = points.ok_or("Invalid save parameters")?;
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        self.lines().join(&b' ')
    }

    fn lines(&self) -> Vec<Vec<u8>> {
        if self.is_empty() {
            return vec![Vec::new()];
        }
        self.iter().map(|at| format!("{} {}", at.after.as_secs(), at.changes).into()).collect()
    }
}

/// A value changes only the classes that it names.
impl Setting for BufferLimits {
    fn assign(&mut self, value: &[u8]) -> Result<(), Refusal> {
        let words = words(value)?;
        let (groups, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        let mut limits = *self;
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_str() {
                "normal" => &mut limits.normal,
                "replica" | "slave" => &mut limits.replica,
                "pubsub" => &mut limits.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into()
                    );
                }
            };
            *limit = buffer_limit(hard, soft, seconds).ok_or(
                "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
            )?;
        }
        *self = limits;
        Ok(())
    }

    fn render(&self) -> Vec<u8> {
        describe_limits(self, "slave", |bytes| bytes.to_string()).join(&b' ')
    }

    fn lines(&self) -> Vec<Vec<u8>> {
        describe_limits(self, "replica", format_memory).into()
    }
}

fn buffer_limit(hard: &str, soft: &str, seconds: &str) -> Option<BufferLimit> {
    Some(BufferLimit {
        hard: parse_memory(hard.as_bytes())?,
        soft: parse_memory(soft.as_bytes())?,
        soft_period: Duration::from_secs(count(seconds)?),
    })
}

fn describe_limits(limits: &BufferLimits, replica: &str, size: fn(u64) -> String) -> [Vec<u8>; 3] {
    [("normal", limits.normal), (replica, limits.replica), ("pubsub", limits.pubsub)].map(
        |(class, BufferLimit { hard, soft, soft_period })| {
            format!("{class} {} {} {}", size(hard), size(soft), soft_period.as_secs()).into()
        },
    )
}
