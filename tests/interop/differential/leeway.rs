//! Where two correct servers may answer differently. Every other reply must match byte for byte.

use lastwrite_resp::{Args, Frame};

/// How far apart two servers may run one command, even on a busy machine.
const SKEW_MILLIS: u64 = 30_000;

/// The fields of `XINFO` that depend on the clock, or on how entries lie in memory.
const UNSTEADY_FIELDS: [&str; 6] =
    ["idle", "inactive", "seen-time", "active-time", "radix-tree-keys", "radix-tree-nodes"];

pub(super) fn agree(command: Args, ours: &[u8], theirs: &[u8]) -> bool {
    if ours == theirs {
        return true;
    }
    let (ours, theirs) = (frame(ours), frame(theirs));
    let (name, argument) = (&command[0], |index| command.get(index).unwrap_or_default());
    let alike = |normalise: &dyn Fn(&Frame) -> Frame| normalise(&ours) == normalise(&theirs);
    match (name, argument(1)) {
        // Random.
        (b"RANDOMKEY" | b"SPOP" | b"SRANDMEMBER" | b"HRANDFIELD" | b"ZRANDMEMBER", _) => {
            alike(&shape)
        }
        // Unordered.
        (b"KEYS" | b"HKEYS" | b"HVALS" | b"SMEMBERS" | b"SINTER" | b"SUNION" | b"SDIFF", _) => {
            alike(&|reply| sorted(reply, 1))
        }
        (b"HGETALL", _) => alike(&|reply| sorted(reply, 2)),
        (b"SCAN", cursor) => scans_agree(cursor, &ours, &theirs, 1),
        (b"SSCAN", _) => scans_agree(argument(2), &ours, &theirs, 1),
        (b"HSCAN" | b"ZSCAN", _) => scans_agree(argument(2), &ours, &theirs, 2),
        (b"SORT" | b"SORT_RO", key) if key != b"spare" && sorts_by_nothing(command) => {
            alike(&|reply| map_elements(reply, |_| Frame::Null))
        }
        // Timing.
        (b"TTL" | b"EXPIRETIME", _) | (b"OBJECT", b"IDLETIME") => {
            near(&ours, &theirs, SKEW_MILLIS / 1000)
        }
        (b"PTTL" | b"PEXPIRETIME", _) => near(&ours, &theirs, SKEW_MILLIS),
        (b"XPENDING", _) if command.len() > 3 => alike(&|reply| map_elements(reply, without_idle)),
        (b"XINFO", _) => alike(&steady),
        // Memory. A payload lays a value out as its server chooses.
        (b"MEMORY" | b"DUMP", _) => alike(&shape),
        // A departure: Redis shares a small integer or not, by how it came to be stored.
        (b"OBJECT", b"REFCOUNT") => {
            (ours, theirs) == (Frame::Integer(i32::MAX.into()), Frame::Integer(1))
        }
        _ => false,
    }
}

fn frame(reply: &[u8]) -> Frame {
    Frame::parse(reply).unwrap().unwrap().0
}

fn map_elements(reply: &Frame, change: impl Fn(&Frame) -> Frame) -> Frame {
    match reply {
        Frame::Array(elements) => Frame::Array(elements.iter().map(change).collect()),
        Frame::Set(members) => Frame::Set(members.iter().map(change).collect()),
        other => other.clone(),
    }
}

/// The types, the counts and the errors.
fn shape(reply: &Frame) -> Frame {
    match reply {
        Frame::Bulk(_) => Frame::Bulk(Vec::new()),
        Frame::Integer(_) => Frame::Integer(0),
        Frame::Double(_) => Frame::Double(0.0),
        other => map_elements(other, shape),
    }
}

/// Sorts elements that belong together in runs of `width`.
fn sorted(reply: &Frame, width: usize) -> Frame {
    let mut reply = reply.clone();
    match &mut reply {
        Frame::Array(elements) | Frame::Set(elements) => {
            let mut runs: Vec<_> = elements.chunks(width).collect();
            runs.sort_by_cached_key(|run| format!("{run:?}"));
            *elements = runs.concat();
        }
        Frame::Map(pairs) => pairs.sort_by_cached_key(|pair| format!("{pair:?}")),
        _ => {}
    }
    reply
}

/// Cursors are each server's own, so only a whole scan has contents to compare.
fn scans_agree(cursor: &[u8], ours: &Frame, theirs: &Frame, width: usize) -> bool {
    let (Frame::Array(ours), Frame::Array(theirs)) = (ours, theirs) else { return false };
    let ended = [ours, theirs].iter().all(|reply| reply[0] == Frame::Bulk(b"0".into()));
    cursor != b"0" || !ended || sorted(&ours[1], width) == sorted(&theirs[1], width)
}

/// A set then comes in its own order.
fn sorts_by_nothing(command: Args) -> bool {
    let mut pairs = command.iter().zip(command.skip(1).iter());
    pairs.any(|(option, pattern)| option == b"BY" && !pattern.contains(&b'*'))
}

/// A negative number is no time, but a code.
fn near(ours: &Frame, theirs: &Frame, skew: u64) -> bool {
    matches!((ours, theirs), (&Frame::Integer(a @ 0..), &Frame::Integer(b @ 0..)) if a.abs_diff(b) <= skew)
}

/// A row of `XPENDING` is an id, a consumer, an idle time and a count.
fn without_idle(row: &Frame) -> Frame {
    let Frame::Array(columns) = row else { return row.clone() };
    let blank =
        |(index, column): (_, &Frame)| if index == 2 { shape(column) } else { column.clone() };
    Frame::Array(columns.iter().enumerate().map(blank).collect())
}

/// Blanks the unsteady fields, and the unnamed times at which entries were delivered.
pub(super) fn steady(reply: &Frame) -> Frame {
    const RECENT_MILLIS: i64 = 1_000_000_000_000;
    let field = |name: &Frame, value: &Frame| match (name, value) {
        (Frame::Bulk(name), Frame::Integer(0..))
            if UNSTEADY_FIELDS.iter().any(|unsteady| unsteady.as_bytes() == name) =>
        {
            shape(value)
        }
        _ => steady(value),
    };
    match reply {
        // A counter that was set to the highest integer stays there for us, and wraps in Redis.
        Frame::Integer(count) if count.unsigned_abs() > 1 << 62 => Frame::Integer(i64::MAX),
        Frame::Integer(RECENT_MILLIS..) => Frame::Integer(RECENT_MILLIS),
        Frame::Map(pairs) => Frame::Map(
            pairs.iter().map(|(name, value)| (name.clone(), field(name, value))).collect(),
        ),
        Frame::Array(elements) => {
            let names = [&Frame::Null].into_iter().chain(elements);
            Frame::Array(names.zip(elements).map(|(name, value)| field(name, value)).collect())
        }
        other => other.clone(),
    }
}

#[test]
fn leeway_excuses_only_what_it_names() {
    let agree = |command: &str, ours: &str, theirs: &str| {
        let wire = |reply: &str| reply.replace(' ', "\r\n") + "\r\n";
        let command: lastwrite_resp::OwnedArgs = command.split(' ').collect();
        agree(command.args(), wire(ours).as_bytes(), wire(theirs).as_bytes())
    };
    assert!(agree("SMEMBERS k", "*2 $1 a $1 b", "*2 $1 b $1 a"));
    assert!(!agree("SMEMBERS k", "*2 $1 a $1 b", "~2 $1 b $1 a"));
    assert!(!agree("LRANGE k 0 1", "*2 $1 a $1 b", "*2 $1 b $1 a"));
    assert!(!agree("HGETALL k", "*2 $1 a $1 b", "*2 $1 b $1 a"));
    assert!(!agree("LPOP k 1", "$-1", "*-1"));
    assert!(!agree("SPOP k 2", "*1 $1 a", "*2 $1 a $1 b"));
    assert!(!agree("TTL k", ":-1", ":-2"));
    assert!(!agree("XINFO GROUPS k", "*2 $3 lag :1", "*2 $3 lag :2"));
}
