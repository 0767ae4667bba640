//! What a directive's value may look like, and the one way `CONFIG GET` spells it.

use lastwrite_resp::parse_i64;

/// Why a value was refused, in Redis's words where it has some. It never repeats the value.
pub(crate) type Refusal = String;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    YesNo,
    /// An integer between the two bounds, inclusive.
    Integer(i64, i64),
    /// A non-negative integer that is moved between the two bounds instead of being refused.
    Clamped(i64, i64),
    /// A number of bytes with an optional unit, between the two bounds.
    Memory(u64, u64),
    MemoryOrPercent,
    OneOf(&'static [&'static str]),
    /// A name inside `dir`.
    FileName,
    /// Any one word, which may hold spaces if it is quoted.
    Text,
    /// Any number of words.
    List,
}

impl Syntax {
    /// Checks a value and returns its usual spelling: `YES` becomes `yes`, and `1kb` `1024`.
    pub(crate) fn normalise(self, name: &str, value: &[u8]) -> Result<Vec<u8>, Refusal> {
        let spelling = match self {
            Self::YesNo => {
                keyword(value, &["yes", "no"]).ok_or("argument must be 'yes' or 'no'")?.to_owned()
            }
            Self::Integer(min, max) => within(integer(value)?, min, max)?.to_string(),
            Self::Clamped(min, max) => {
                within(integer(value)?, 0, i32::MAX.into())?.clamp(min, max).to_string()
            }
            Self::Memory(min, max) => {
                let bytes = parse_memory(value).ok_or("argument must be a memory value")?;
                within(bytes, min, max)?.to_string()
            }
            Self::MemoryOrPercent => memory_or_percent(value)?,
            Self::OneOf(choices) => {
                keyword(value, choices).ok_or_else(|| not_one_of(choices))?.to_owned()
            }
            Self::FileName => return check_file_name(name, value).map(|()| value.to_vec()),
            Self::List if value.iter().any(|b| b.is_ascii_control() || b"\"'".contains(b)) => {
                return Err("argument(s) must be plain words".into());
            }
            Self::Text | Self::List => return Ok(value.to_vec()),
        };
        Ok(spelling.into_bytes())
    }
}

pub(crate) fn not_one_of(choices: &[&str]) -> Refusal {
    format!("argument(s) must be one of the following: {}", choices.join(", "))
}

fn keyword(value: &[u8], choices: &[&'static str]) -> Option<&'static str> {
    choices.iter().copied().find(|choice| value.eq_ignore_ascii_case(choice.as_bytes()))
}

fn integer(value: &[u8]) -> Result<i64, Refusal> {
    parse_i64(value).ok_or_else(|| "argument couldn't be parsed into an integer".into())
}

fn within<N: PartialOrd + std::fmt::Display>(number: N, min: N, max: N) -> Result<N, Refusal> {
    if number < min || number > max {
        return Err(format!("argument must be between {min} and {max} inclusive"));
    }
    Ok(number)
}

fn memory_or_percent(value: &[u8]) -> Result<String, Refusal> {
    match value.strip_suffix(b"%").and_then(parse_i64) {
        Some(percent @ 0..=100) => Ok(format!("{percent}%")),
        Some(101..) => Err("percentage argument must be less or equal to 100".into()),
        _ => parse_memory(value)
            .map(|bytes| bytes.to_string())
            .ok_or_else(|| "argument must be a memory or percent value".into()),
    }
}

fn check_file_name(name: &str, value: &[u8]) -> Result<(), Refusal> {
    // An empty dbfilename is a common way to keep a server from loading any snapshot.
    if value.is_empty() && name != "dbfilename" {
        return Err(format!("{name} can't be empty"));
    }
    if value.iter().any(|byte| matches!(byte, b'/' | b'\\' | 0)) || value == b".." {
        let kind = if name.ends_with("dirname") { "dirname" } else { "filename" };
        return Err(format!("{name} can't be a path, just a {kind}"));
    }
    Ok(())
}

/// Reads a size such as `100`, `1k` (1000 bytes) or `1kb` (1024 bytes).
pub fn parse_memory(value: &[u8]) -> Option<u64> {
    let (digits, unit) = value.split_at(value.iter().take_while(|b| b.is_ascii_digit()).count());
    let scale: u64 = match unit.to_ascii_lowercase().as_slice() {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"kb" => 1 << 10,
        b"m" => 1_000_000,
        b"mb" => 1 << 20,
        b"g" => 1_000_000_000,
        b"gb" => 1 << 30,
        _ => return None,
    };
    str::from_utf8(digits).ok()?.parse::<u64>().ok()?.checked_mul(scale)
}

/// Writes a size in the largest unit that keeps it exact.
pub(crate) fn format_memory(bytes: u64) -> String {
    [(1 << 30, "gb"), (1 << 20, "mb"), (1 << 10, "kb")]
        .into_iter()
        .find(|&(scale, _)| bytes != 0 && bytes.is_multiple_of(scale))
        .map_or_else(|| bytes.to_string(), |(scale, unit)| format!("{}{unit}", bytes / scale))
}
