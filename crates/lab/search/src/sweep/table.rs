//! The results of a sweep, as CSV. The same file resumes a sweep, and is a shard to merge.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord, WriterBuilder};
use serde::Serialize;

use super::{MOST_RUNS, Row};
use crate::shard::{Part, check_whole};
use crate::{FileError, MergeError, Shard};

/// The columns that say which sweep a row is from.
const LAST_COLUMNS: [&str; 5] = ["command", "run", "runs", "shard", "sweep"];
/// A spreadsheet takes a cell that starts so for a formula, unless an apostrophe comes first.
const GUARDED: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// A hash of all that decides the results.
    pub(super) id: String,
    pub(super) scenario: String,
    /// Runs the scenario as it is in every cell.
    pub(super) command: String,
    pub(super) keys: Vec<String>,
    /// In all shards together.
    pub(super) runs: u64,
    pub(super) shard: Shard,
    /// By the number of the run, with the values of the keys.
    pub(super) rows: BTreeMap<u64, (Vec<String>, Row)>,
}

impl Table {
    pub fn to_csv(&self) -> Vec<u8> {
        let keys = self.keys.iter().map(|key| guard(key)).collect::<Vec<_>>();
        let header = encode(("scenario", keys, Row::COLUMNS, LAST_COLUMNS));
        header.into_iter().chain(self.rows.keys().flat_map(|run| self.line(*run))).collect()
    }

    pub(super) fn line(&self, run: u64) -> Vec<u8> {
        let (values, row) = &self.rows[&run];
        let values: Vec<_> = values.iter().map(|value| guard(value)).collect();
        encode((
            guard(&self.scenario),
            values,
            row.clone().map_text(guard),
            guard(&self.command),
            run,
            self.runs,
            self.shard,
            &self.id,
        ))
    }

    /// `None` if it has no row yet. A last line that a crash cut short is left out.
    pub fn from_csv(csv: &[u8]) -> Result<Option<Self>, FileError> {
        let whole = csv.iter().rposition(|byte| *byte == b'\n').map_or(csv.len(), |end| end + 1);
        let mut reader = ReaderBuilder::new().from_reader(&csv[..whole]);
        let header = reader.headers()?.clone();
        let layouts = [&Row::COLUMNS[..], &Row::COLUMNS[..Row::COLUMNS_OF_0_1]];
        let layout = layouts.into_iter().find_map(|columns| {
            let key_count = header.len().checked_sub(1 + columns.len() + LAST_COLUMNS.len())?;
            let tail = columns.iter().chain(&LAST_COLUMNS).copied();
            header.iter().skip(1 + key_count).eq(tail).then_some((key_count, columns))
        });
        let (key_count, columns) = match layout {
            Some(layout) => layout,
            None if header.is_empty() => return Ok(None),
            None => return Err(FileError::Columns),
        };
        let names = StringRecord::from(columns.to_vec());
        let varied = |record: &StringRecord| -> Vec<_> {
            record.iter().skip(1).take(key_count).map(unguard).collect()
        };
        let mut table: Option<Self> = None;
        for (record, line) in reader.records().zip(2..) {
            let record = record?;
            let invalid = |error| FileError::Line(line, error);
            let mut cells = record.iter().skip(1 + key_count);
            let figures: StringRecord = cells.by_ref().take(columns.len()).collect();
            let mut row =
                figures.deserialize::<Row>(Some(&names)).map_err(invalid)?.map_text(unguard);
            if columns.len() == Row::COLUMNS_OF_0_1 {
                row = row.without_zeros_of_0_1();
            }
            let (command, run, runs, shard, id): (String, u64, u64, Shard, String) =
                cells.collect::<StringRecord>().deserialize(None).map_err(invalid)?;
            let (scenario, keys, rows) = (unguard(&record[0]), varied(&header), BTreeMap::new());
            let own = Self { id, scenario, command: unguard(&command), keys, runs, shard, rows };
            let table = table.get_or_insert_with(|| own.clone());
            let belongs =
                table.continues(&own) && run < runs && runs <= MOST_RUNS && shard.has(run);
            if !belongs || table.rows.insert(run, (varied(&record), row)).is_some() {
                return Err(FileError::ForeignLine(line));
            }
        }
        Ok(table)
    }

    /// Whether both hold runs of the same shard of the same sweep.
    pub fn continues(&self, other: &Self) -> bool {
        self.is_of_same_search(other) && self.shard == other.shard
    }

    pub(super) fn missing(&self) -> impl Iterator<Item = u64> {
        self.shard.runs(self.runs).filter(|run| !self.rows.contains_key(run))
    }

    /// Each part comes with the name of its file.
    pub fn merge(parts: Vec<(String, Self)>) -> Result<Self, MergeError> {
        check_whole(&parts)?;
        let whole = parts.into_iter().map(|(_, part)| part).reduce(|mut whole, mut part| {
            whole.rows.append(&mut part.rows);
            whole
        });
        Ok(Self { shard: Shard::WHOLE, ..whole.expect("a whole has a part") })
    }
}

impl Part for Table {
    fn is_of_same_search(&self, other: &Self) -> bool {
        (&self.id, &self.scenario, &self.keys, self.runs)
            == (&other.id, &other.scenario, &other.keys, other.runs)
    }

    fn shard(&self) -> Shard {
        self.shard
    }

    fn is_finished(&self) -> bool {
        self.missing().next().is_none()
    }
}

fn encode(record: impl Serialize) -> Vec<u8> {
    let mut writer =
        WriterBuilder::new().has_headers(false).buffer_capacity(256).from_writer(Vec::new());
    writer.serialize(record).expect("a record is flat");
    writer.into_inner().expect("a vector takes any bytes")
}

fn guard(text: &str) -> String {
    if text.starts_with(GUARDED) { format!("'{text}") } else { text.to_owned() }
}

fn unguard(cell: &str) -> String {
    cell.strip_prefix('\'').unwrap_or(cell).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Table {
        let rows = [("=1+1", "@boom, \"twice\""), ("'-30s", "")].into_iter().zip(0..);
        let rows =
            rows.map(|((value, why), run)| (run, (vec![value.into()], Row::failed(run, why))));
        let (id, scenario, keys) = ("0123".into(), "+name".into(), vec!["about".into()]);
        Table {
            id,
            scenario,
            command: "lastwrite run x".into(),
            keys,
            runs: 2,
            shard: Shard::WHOLE,
            rows: rows.collect(),
        }
    }

    #[test]
    fn text_stays_text_and_comes_back_whole() {
        let csv = String::from_utf8(table().to_csv()).unwrap();
        assert!(csv.contains("\n'+name,'=1+1,0,") && csv.contains(",\"'@boom, \"\"twice\"\"\","));
        for saved in [csv.clone(), format!("\u{feff}{}", csv.replace('\n', "\r\n"))] {
            assert_eq!(Table::from_csv(saved.as_bytes()).unwrap(), Some(table()));
        }
    }

    #[test]
    fn a_torn_last_line_is_left_out() {
        let csv = table().to_csv();
        let read = Table::from_csv(&csv[..csv.len() - 3]).unwrap().unwrap();
        assert!(read.missing().eq([1]));
    }
}
