//! Doubles as C reads and prints them. Redis puts other checks around `strtod` in each place.

use std::cmp::Ordering;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use crate::long_double::is_number;

/// An argument that is a number and nothing else, and neither overflows nor vanishes.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    number(text).filter(|&value| !is_out_of_range(text, value))
}

/// A bound of a range, which may be out of range or have space before it. Nothing at all is zero.
pub(crate) fn parse_loosely(text: &[u8]) -> Option<f64> {
    match c_string(text) {
        [] => Some(0.0),
        text => number(
            &text[text.iter().take_while(|byte| b" \t\n\x0b\x0c\r".contains(byte)).count()..],
        ),
    }
}

/// A weight of `SORT`, which is read as a bound is, but must be a normal double.
pub(crate) fn parse_weight(text: &[u8]) -> Option<f64> {
    let text = c_string(text);
    parse_loosely(text).filter(|&value| !value.is_subnormal() && !is_out_of_range(text, value))
}

/// What C sees of a text: the bytes before the first zero.
pub(crate) fn c_string(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The order of two numbers that are not NaN. The two zeros are equal.
pub(crate) fn compare(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or(Ordering::Equal)
}

/// As C's `%.17g` prints it.
pub(crate) fn with_all_digits(value: f64) -> String {
    let scientific = format!("{value:.16e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific };
    match exponent.parse::<i32>().expect("an exponent is an integer") {
        exponent @ -4..17 => with_decimals(value, (16 - exponent) as usize),
        exponent => format!("{}e{exponent:+03}", without_trailing_zeros(digits)),
    }
}

/// Rounded to at most so many decimals.
pub(crate) fn with_decimals(value: f64, decimals: usize) -> String {
    without_trailing_zeros(&format!("{value:.decimals$}")).to_owned()
}

fn without_trailing_zeros(text: &str) -> &str {
    if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }
}

/// Decimal, hexadecimal or infinite, but not NaN.
#[inline]
fn number(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?;
    text.parse().ok().or_else(|| hexadecimal(text)).filter(|value: &f64| !value.is_nan())
}

#[cold]
fn hexadecimal(text: &str) -> Option<f64> {
    let mut text = text.to_ascii_lowercase();
    match text.strip_prefix(['+', '-']).unwrap_or(&text).strip_prefix("0x")? {
        hex if !is_number(hex, 16, 'p') => return None,
        hex if !hex.contains('p') => text += "p0",
        _ => {}
    }
    let read = Double::from_str_r(&text, Round::NearestTiesToEven).ok()?;
    Some(f64::from_bits(read.value.to_bits() as u64))
}

/// Whether digits that are not all zeros were read as zero or as infinity.
#[inline]
fn is_out_of_range(text: &[u8], value: f64) -> bool {
    if value != 0.0 && value.is_finite() {
        return false;
    }
    let is_hex = text.iter().any(|byte| byte.eq_ignore_ascii_case(&b'x'));
    let (radix, exponent_mark) = if is_hex { (16, b'p') } else { (10, b'e') };
    let mut digits = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&exponent_mark));
    digits.any(|&byte| char::from(byte).to_digit(radix).is_some_and(|digit| digit > 0))
}
