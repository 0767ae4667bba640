//! What `inspect` prints.

use anstyle::Style;
use lastwrite_inspect::{Census, Damage, Inspection, Kind};

use crate::table::{heading, indented, plain};
use crate::terminal::{BAD, GOOD, TITLE, WARNING, bytes, count, paint};

/// Of a key's name, in characters.
const SHOWN_LEN: usize = 100;

pub fn text(path: &str, inspection: &Inspection) -> String {
    let kind = match inspection.kind {
        Kind::Rdb => "RDB",
        Kind::Aof => "AOF",
    };
    let size = bytes(inspection.files.iter().map(|file| file.bytes).sum());
    let verdict = if inspection.valid { paint(GOOD, "valid") } else { paint(BAD, "damaged") };
    let mut text = format!("{}  {verdict} {kind}, {size}\n", paint(TITLE, path));
    if let Some(damage) = &inspection.damage {
        text += &damage_lines(damage, inspection);
        if !inspection.is_repairable() {
            return text + "  No key comes before the damage, so there is no repair.\n";
        }
        text += "A repaired copy would hold:\n";
    }
    text += &match &inspection.replication {
        Some(place) => format!("  replication id {}, offset {}\n", place.id, place.offset),
        None => "  no replication id or offset\n".to_owned(),
    };
    if inspection.failed_commands > 0 {
        let failed = count(inspection.failed_commands, "command");
        text += &line(WARNING, &format!("{failed} failed when replayed"));
    }
    text + &keys(&inspection.census)
}

fn line(style: Style, text: &str) -> String {
    format!("  {}\n", paint(style, text))
}

fn damage_lines(damage: &Damage, inspection: &Inspection) -> String {
    let Damage { file, offset, cause, torn_tail } = damage;
    let mut text = line(BAD, &format!("! {file}: at offset {offset}: {cause}"));
    if *torn_tail {
        text += "  A server starts without that tail, unless aof-load-truncated is no.\n";
    }
    for file in inspection.files.iter().filter(|_| inspection.is_repairable()) {
        let (name, kept) = (&file.name, file.kept_bytes);
        let dropped = count(file.bytes - kept, "byte");
        if kept < file.bytes {
            let from = format!("from offset {kept} to its end");
            text += &line(WARNING, &format!("A repair would drop {dropped} of {name}, {from}."));
        }
        if file.is_unverified() {
            text += &line(WARNING, &format!("No checksum vouches for the values in {name}."));
        }
    }
    text
}

fn keys(census: &Census) -> String {
    let (keys, mortal) = (count(census.keys, "key"), census.keys_with_deadline);
    let mut text = format!("  {keys}, {mortal} with a deadline\n");
    if census.keys > 0 {
        let mut rows = vec![heading(["type", "keys", "memory"])];
        rows.extend(
            (census.types.iter())
                .map(|(name, it)| vec![plain(name), plain(it.keys), plain(bytes(it.bytes))]),
        );
        text += &format!("\n{}", indented(&rows));
    }
    if !census.biggest.is_empty() {
        let mut rows = vec![heading(["rank", "memory", "type", "length", "db", "key"])];
        for (index, it) in census.biggest.iter().enumerate() {
            let name = match it.key.char_indices().nth(SHOWN_LEN) {
                Some((end, _)) => format!("{}...", &it.key[..end]),
                None => it.key.clone(),
            };
            let (rank, size) = (plain(index + 1), plain(bytes(it.bytes)));
            let (kind, length) = (plain(it.type_name), plain(it.length));
            rows.push(vec![rank, size, kind, length, plain(it.db), plain(name)]);
        }
        text += &format!("\n{}", indented(&rows));
    }
    text
}
