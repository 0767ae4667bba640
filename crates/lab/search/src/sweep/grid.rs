//! `--vary`: the settings that differ between the cells of a sweep.

use std::str::FromStr;

use lastwrite_scenario::Setting;

use super::MOST_CELLS;
use crate::Error;

/// A key, and the values that it takes. It parses from text such as `config.appendfsync=no,always`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) key: String,
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, values) =
            text.split_once('=').ok_or("write KEY=A,B, such as config.appendfsync=no,always")?;
        let values: Vec<_> = split(values).map(|value| value.trim().to_owned()).collect();
        if text.contains(char::is_control) {
            Err("it holds a control character")
        } else if values.iter().any(String::is_empty) {
            Err("a value is missing; an empty string is written \"\"")
        } else if (1..values.len()).any(|index| values[..index].contains(&values[index])) {
            Err("a value is given twice")
        } else if lastwrite_config::may_hold_password(text) {
            Err("a password would show in the results; put it in the scenario")
        } else if key.trim() == "seed" {
            Err("--seeds varies the seed")
        } else {
            Ok(Self { key: key.trim().to_owned(), values })
        }
    }
}

/// At the commas that are not inside an array or a table.
fn split(values: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    values.split(move |c| {
        depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
        c == ',' && depth == 0
    })
}

/// Every combination, with the last axis changing fastest.
pub(super) fn cells(axes: &[Axis]) -> Result<Vec<Vec<Setting>>, Error> {
    let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.values.len()));
    if count > MOST_CELLS {
        return Err(Error::TooManyCells(count));
    }
    let mut cells = vec![Vec::<Setting>::new()];
    for Axis { key, values } in axes {
        if cells[0].iter().any(|setting| setting.key == *key) {
            return Err(Error::VariedTwice(key.clone()));
        }
        let setting = |value: &String| Setting { key: key.clone(), value: value.clone() };
        let extend = |cell: &Vec<_>| {
            values.iter().map(|value| [&cell[..], &[setting(value)]].concat()).collect::<Vec<_>>()
        };
        cells = cells.iter().flat_map(extend).collect();
    }
    Ok(cells)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_be_an_array() {
        let axis: Axis = "config.save=['1 1', '5 2'], \"\"".parse().unwrap();
        assert_eq!(axis.values, ["['1 1', '5 2']", "\"\""]);
    }
}
