//! Reading doubles. Redis uses C's `strtod`, with other checks around it in each place.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use crate::long_double::is_number;

/// An argument that is a number and nothing else, and neither overflows nor vanishes.
#[inline]
pub fn parse(text: &[u8]) -> Option<f64> {
    number(text).filter(|&value| !is_out_of_range(text, value))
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
