use std::collections::BTreeMap;
use std::time::Duration;

use lastwrite_resp::Frame;

/// What your workloads were told, for a checker to judge.
#[derive(Debug)]
pub struct Evidence(pub(crate) BTreeMap<String, Transcript>);

#[derive(Debug, Default)]
pub(crate) struct Transcript {
    pub(crate) exchanges: Vec<Exchange>,
    pub(crate) final_replies: Vec<Reply>,
}

/// One command of a workload. Its times count from time zero.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Exchange {
    /// Its words.
    pub command: Vec<String>,
    /// When the workload gave it.
    pub sent: Duration,
    /// When the reply came, or the client gave up.
    pub ended: Duration,
    /// Without one, the command may or may not have taken effect.
    pub reply: Option<Reply>,
}

/// What a node answered.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Reply {
    /// No value.
    Nil,
    /// A number, or a boolean as 0 or 1.
    Integer(i64),
    /// A status or a value. Bytes that are not UTF-8 are replaced.
    Text(String),
    /// An error, with its code in front.
    Error(String),
    /// An array or a set, or a map's keys and values in turn.
    Array(Vec<Reply>),
}

impl Evidence {
    /// The commands of the workload with this name, in order.
    pub fn exchanges(&self, workload: &str) -> &[Exchange] {
        self.0.get(workload).map_or(&[], |record| &record.exchanges)
    }

    /// The surviving master's replies to its final reads, in order.
    pub fn final_replies(&self, workload: &str) -> &[Reply] {
        self.0.get(workload).map_or(&[], |record| &record.final_replies)
    }
}

impl Reply {
    pub(crate) fn of(frame: Frame) -> Self {
        match frame {
            Frame::Null => Self::Nil,
            Frame::Integer(number) => Self::Integer(number),
            Frame::Boolean(truth) => Self::Integer(truth.into()),
            Frame::Simple(text) | Frame::BigNumber(text) | Frame::Verbatim(text) => {
                Self::Text(text)
            }
            Frame::Bulk(bytes) => Self::Text(String::from_utf8_lossy(&bytes).into_owned()),
            Frame::Double(number) => Self::Text(number.to_string()),
            Frame::Error(text) => Self::Error(text),
            Frame::Array(items) | Frame::Set(items) | Frame::Push(items) => {
                Self::Array(items.into_iter().map(Self::of).collect())
            }
            Frame::Map(pairs) => {
                Self::Array(pairs.into_iter().flat_map(<[_; 2]>::from).map(Self::of).collect())
            }
        }
    }
}
