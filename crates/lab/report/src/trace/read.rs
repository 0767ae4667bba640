//! From the bytes of a trace to flat JSON objects.

use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use lastwrite_proto::DESCRIPTORS;
use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, MessageDescriptor, ReflectMessage, Value,
};
use serde_json::{Map, Value as Json};

use super::FORMAT;

const LONGEST_VARINT: u64 = 10;

static ENTRY: LazyLock<MessageDescriptor> = LazyLock::new(|| {
    let pool = DescriptorPool::decode(DESCRIPTORS).expect("the build made them");
    pool.get_message_by_name("lastwrite.v1.TraceEntry").expect("the protos define it")
});

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a trace; `lastwrite run --trace` writes one")]
    NotATrace,
    #[error("it is in trace format {0}, and this version of Lastwrite reads only format {FORMAT}")]
    LaterFormat(u64),
    #[error("entry {0} is damaged or cut short")]
    Damaged(u64),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// One entry. A node's event has its own kind, such as `applied`.
pub struct Entry {
    /// Milliseconds from time zero.
    pub time_ms: i64,
    /// The name of the node, Sentinel or client, if it has one.
    pub source: String,
    /// One of the [`kinds`].
    pub kind: String,
    fields: Map<String, Json>,
}

pub struct Reader<R> {
    input: R,
    entries: u64,
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input, entries: 0 }
    }

    /// Skips the kinds that a later release has added.
    pub fn next_entry(&mut self) -> Result<Option<Entry>, ReadError> {
        while self.entries == 0 || !self.input.fill_buf()?.is_empty() {
            self.entries += 1;
            let line = self.entry()?.map(|entry| Entry::of(&entry));
            match (line, self.entries) {
                (Some(Some(line)), _) if line.kind == "start" => {
                    return match line.fields["format"].as_u64().unwrap_or(0) {
                        0 => Err(ReadError::NotATrace),
                        format if format == u64::from(FORMAT) => Ok(Some(line)),
                        format => Err(ReadError::LaterFormat(format)),
                    };
                }
                (_, 1) => return Err(ReadError::NotATrace),
                (None, number) => return Err(ReadError::Damaged(number)),
                (Some(Some(line)), _) => return Ok(Some(line)),
                (Some(None), _) => {}
            }
        }
        Ok(None)
    }

    /// Returns `None` if the bytes are no entry.
    fn entry(&mut self) -> io::Result<Option<DynamicMessage>> {
        let mut varint = Vec::new();
        for byte in self.input.by_ref().take(LONGEST_VARINT).bytes() {
            varint.push(byte?);
            if varint[varint.len() - 1] < 0x80 {
                break;
            }
        }
        let Ok(len) = prost::decode_length_delimiter(&varint[..]) else { return Ok(None) };
        let mut bytes = Vec::new();
        self.input.by_ref().take(len as u64).read_to_end(&mut bytes)?;
        Ok(DynamicMessage::decode(ENTRY.clone(), &bytes[..]).ok().filter(|_| bytes.len() == len))
    }
}

/// Lists every `kind` that an entry may have.
pub fn kinds() -> Vec<String> {
    fn of(message: &MessageDescriptor) -> Vec<String> {
        let names = kind_fields(message).into_iter().flat_map(|field| {
            let inner = field.kind().as_message().map(of).unwrap_or_default();
            if inner.is_empty() { vec![kind_name(&field)] } else { inner }
        });
        names.collect()
    }
    of(&ENTRY)
}

fn kind_fields(message: &MessageDescriptor) -> Vec<FieldDescriptor> {
    let kind = message.oneofs().find(|oneof| oneof.name() == "kind");
    kind.map(|kind| kind.fields().collect()).unwrap_or_default()
}

fn kind_name(field: &FieldDescriptor) -> String {
    field.name().replace('_', "-")
}

impl Entry {
    fn of(entry: &DynamicMessage) -> Option<Self> {
        let (mut message, mut kind) = (entry.clone(), None);
        while let choices @ [_, ..] = &kind_fields(&message.descriptor())[..] {
            let field = choices.iter().find(|field| message.has_field(field))?;
            kind = Some(kind_name(field));
            let inner = message.get_field(field).as_message()?.clone();
            message = inner;
        }
        let mut fields = object(&message);
        // The field `lost` cannot be absent, and would be taken for zero.
        if fields.contains_key("unchecked") {
            fields.insert("lost".to_owned(), Json::Null);
        }
        Some(Self {
            time_ms: entry.get_field_by_name("time_ms")?.as_i64()?,
            source: entry.get_field_by_name("source")?.as_str()?.to_owned(),
            kind: kind?,
            fields,
        })
    }

    /// The whole entry as one line of JSON, with a newline.
    pub fn to_json(&self) -> String {
        let (source, kind) = (Json::from(&*self.source), Json::from(&*self.kind));
        let fields = self.fields.iter().map(|(name, value)| format!(",\"{name}\":{value}"));
        let fields: String = fields.collect();
        format!("{{\"time_ms\":{},\"source\":{source},\"kind\":{kind}{fields}}}\n", self.time_ms)
    }
}

/// Unlike protobuf's own mapping, it leaves numbers numbers and keys text.
fn object(message: &DynamicMessage) -> Map<String, Json> {
    let descriptor = message.descriptor();
    let present = descriptor.fields().filter(|it| !it.supports_presence() || message.has_field(it));
    present
        .map(|field| (field.name().to_owned(), json(&message.get_field(&field), &field)))
        .collect()
}

fn json(value: &Value, field: &FieldDescriptor) -> Json {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::I32(number) => (*number).into(),
        Value::I64(number) => (*number).into(),
        Value::U32(number) => (*number).into(),
        Value::U64(number) => (*number).into(),
        Value::String(text) => text.as_str().into(),
        Value::Bytes(bytes) => String::from_utf8_lossy(bytes).into(),
        Value::EnumNumber(number) => {
            let known = field.kind().as_enum().and_then(|values| values.get_value(*number));
            known.map_or((*number).into(), |value| value.name().into())
        }
        Value::Message(message) => object(message).into(),
        Value::List(items) => items.iter().map(|item| json(item, field)).collect(),
        Value::F32(_) | Value::F64(_) | Value::Map(_) => unreachable!("the protos have none"),
    }
}
