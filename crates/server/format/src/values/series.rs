//! Time series, as a module's values: their options, then runs of samples.

use lastwrite_resp::DoubleText;
use lastwrite_store::Str::{Bytes, Integer};
use lastwrite_store::{DuplicatePolicy, Sample, Series, SeriesOptions};

use crate::aof::Commands;
use crate::rdb::{Cause, FieldReader, FieldWriter, Input, ModuleId, Output};

pub(super) const ID: ModuleId = super::filter::id_of::<Series>();

const BAD_OPTION: Cause = Cause::Damaged("a time series has an impossible option");
const BAD_SAMPLE: Cause = Cause::Damaged("a time series has an impossible sample");

pub(super) async fn write(series: &Series, out: &mut Output) {
    let SeriesOptions { retention_ms, duplicates, labels } = series.options();
    let mut fields = FieldWriter::begin(ID, out);
    fields.unsigned(retention_ms.cast_unsigned());
    fields.bytes(duplicates.name().as_bytes()).await;
    fields.unsigned(labels.len() as u64);
    for text in labels.iter().flatten() {
        fields.bytes(text).await;
    }
    fields.unsigned(series.chunks().len() as u64);
    for chunk in series.chunks() {
        let samples: Vec<_> = chunk.iter().map(|sample| sample.to_bytes()).collect();
        fields.bytes(samples.as_flattened()).await;
    }
    fields.end();
}

pub(super) async fn read(input: &mut Input) -> Result<Series, Cause> {
    let mut fields = FieldReader(input);
    let retention_ms = fields.unsigned().await?.try_into().map_err(|_| BAD_OPTION)?;
    let duplicates = DuplicatePolicy::named(&fields.bytes().await?).ok_or(BAD_OPTION)?;
    let mut labels = Vec::new();
    for _ in 0..fields.unsigned().await? {
        labels.push([fields.bytes().await?, fields.bytes().await?]);
    }
    let mut series = Series::new(SeriesOptions { retention_ms, duplicates, labels });
    for _ in 0..fields.unsigned().await? {
        append(&mut series, &fields.bytes().await?).ok_or(BAD_SAMPLE)?;
    }
    fields.end().await?;
    Ok(series)
}

/// Each sample must be later than the last, and leave none too old to keep.
fn append(series: &mut Series, bytes: &[u8]) -> Option<()> {
    let (samples, []) = bytes.as_chunks() else { return None };
    let count = series.sample_count() + samples.len();
    for &bytes in samples {
        let is_next = |sample: &Sample| series.newest().is_none_or(|last| last.time < sample.time);
        series.add(Sample::from_bytes(bytes).filter(is_next)?, DuplicatePolicy::Block).ok()?;
    }
    (series.sample_count() == count).then_some(())
}

/// This writes no `RESTORE`, since a series may outgrow any one argument.
pub(super) async fn write_commands(key: &[u8], series: &Series, out: &mut Commands) {
    let SeriesOptions { retention_ms, duplicates, labels } = series.options();
    let mut create =
        vec![Bytes(b"TS.CREATE"), Bytes(key), Bytes(b"RETENTION"), Integer(*retention_ms)];
    create.extend(
        ["DUPLICATE_POLICY", duplicates.name(), "LABELS"].map(|word| Bytes(word.as_bytes())),
    );
    create.extend(labels.iter().flatten().map(|text| Bytes(text)));
    out.command(&create).await;
    for chunk in series.chunks() {
        out.begin(1 + 3 * chunk.len());
        out.argument(Bytes(b"TS.MADD")).await;
        for sample in chunk {
            out.argument(Bytes(key)).await;
            out.argument(Integer(sample.time.0)).await;
            out.argument(Bytes(DoubleText::new(sample.value).as_ref())).await;
        }
    }
}
