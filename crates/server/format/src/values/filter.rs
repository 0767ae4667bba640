//! Filters, as a module's values: their numbers, then the pages of each layer.

use lastwrite_store::{Bloom, Collection, CountingBloom, Cuckoo, Filter, Layer};

use crate::rdb::{Cause, FieldReader, FieldWriter, Input, ModuleId, Output};

pub(super) const BLOOM: ModuleId = id_of::<Bloom>();
pub(super) const COUNTING_BLOOM: ModuleId = id_of::<CountingBloom>();
pub(super) const CUCKOO: ModuleId = id_of::<Cuckoo>();

/// No filter has this many numbers or layers.
const MAX_PARTS: u64 = 4096;
const MALFORMED: Cause = Cause::Damaged("the parts of a filter do not fit together");

/// The first encoding of the type, under the name that `TYPE` gives it.
pub(super) const fn id_of<T: Collection>() -> ModuleId {
    ModuleId::new(T::TYPE_NAME.as_bytes().as_array().expect("a name of nine characters"), 1)
}

pub(super) async fn write<T: Filter>(filter: &T, out: &mut Output) {
    let (mut fields, numbers) = (FieldWriter::begin(id_of::<T>(), out), filter.numbers());
    fields.unsigned(numbers.len() as u64);
    numbers.into_iter().for_each(|number| fields.unsigned(number));
    fields.unsigned(filter.layers().len() as u64);
    for layer in filter.layers() {
        fields.unsigned(layer.pages().len() as u64);
        for page in layer.pages() {
            fields.bytes(page).await;
        }
    }
    fields.end();
}

pub(super) async fn read<T: Filter>(input: &mut Input) -> Result<T, Cause> {
    let (mut fields, mut numbers, mut layers) = (FieldReader(input), Vec::new(), Vec::new());
    for _ in 0..part_count(&mut fields).await? {
        numbers.push(fields.unsigned().await?);
    }
    for _ in 0..part_count(&mut fields).await? {
        let mut layer = Layer::default();
        for _ in 0..fields.unsigned().await? {
            if !layer.push_page(&layers, fields.bytes().await?) {
                return Err(MALFORMED);
            }
        }
        layers.push(layer);
    }
    fields.end().await?;
    T::assemble(&numbers, layers).ok_or(MALFORMED)
}

async fn part_count(fields: &mut FieldReader<'_>) -> Result<u64, Cause> {
    Some(fields.unsigned().await?).filter(|&count| count <= MAX_PARTS).ok_or(MALFORMED)
}
