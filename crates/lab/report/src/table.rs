//! Columns of text for a terminal.

use anstyle::Style;

use crate::terminal::{QUIET, paint};

pub type Row = Vec<(Style, String)>;

pub(crate) fn heading<T: ToString>(titles: impl IntoIterator<Item = T>) -> Row {
    titles.into_iter().map(|title| (QUIET, title.to_string())).collect()
}

pub fn plain(text: impl ToString) -> (Style, String) {
    (Style::new(), text.to_string())
}

pub(crate) fn indented(rows: &[Row]) -> String {
    columns(rows).lines().map(|line| format!("  {line}\n")).collect()
}

/// Lines up the cells. Each line ends with a newline.
pub fn columns(rows: &[Row]) -> String {
    let len = |cell: &(Style, String)| cell.1.chars().count();
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<_> = (0..count)
        .map(|column| rows.iter().filter_map(|row| row.get(column)).map(len).max().unwrap_or(0))
        .collect();
    let line = |row: &Row| {
        let cells = row.iter().zip(&widths).map(|(cell @ (style, text), width)| {
            format!("{}{}  ", paint(*style, text), " ".repeat(width - len(cell)))
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
