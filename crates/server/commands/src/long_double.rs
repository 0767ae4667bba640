//! The arithmetic of `INCRBYFLOAT`: C's `long double` as x86-64 has it, on every machine.
//!
//! With `f64`, 0.1 + 0.2 would print as 0.30000000000000004, where Redis gives 0.3.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

const MAX_TEXT_LEN: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
const ONE: u128 = 10u128.pow(DECIMALS as u32);

#[derive(Clone, Copy)]
pub(crate) struct LongDouble(X87DoubleExtended);

impl LongDouble {
    /// Accepts what `strtold` reads in full, but not leading space, NaN, or a number out of range.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_LEN {
            return None;
        }
        let mut text = str::from_utf8(text).ok()?.to_ascii_lowercase();
        let magnitude = text.strip_prefix(['+', '-']).unwrap_or(&text);
        if matches!(magnitude, "inf" | "infinity") {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(Self(if text.starts_with('-') { -infinity } else { infinity }));
        }
        match magnitude.strip_prefix("0x") {
            Some(hex) if !is_number(hex, 16, 'p') => return None,
            Some(hex) if !hex.contains('p') => text += "p0",
            None if !is_number(magnitude, 10, 'e') => return None,
            _ => {}
        }
        let read = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
        let vanished = read.value.is_zero() && read.status.contains(Status::INEXACT);
        (read.value.is_finite() && !vanished).then_some(Self(read.value))
    }

    pub(crate) fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    /// Rounded to 17 decimals, with no exponent and no trailing zeros. `None` unless finite.
    pub(crate) fn to_decimal(self) -> Option<String> {
        if !self.is_finite() {
            return None;
        }
        // The magnitude is `significand * 2^exponent`.
        let bits = self.0.to_bits();
        let (significand, exponent) = (bits as u64, ((bits >> 64) & 0x7fff) as i32 - 16383 - 63);
        let magnitude = match u32::try_from(exponent) {
            Ok(doublings) => whole_number(significand, doublings),
            Err(_) => fraction(significand, exponent.unsigned_abs()),
        };
        let sign = if self.0.is_negative() && magnitude != "0" { "-" } else { "" };
        Some(format!("{sign}{magnitude}"))
    }
}

/// Whether the text is digits with at most one point, and then perhaps an exponent.
pub(crate) fn is_number(text: &str, radix: u32, exponent_mark: char) -> bool {
    let all_digits =
        |text: &str, radix| !text.is_empty() && text.chars().all(|c| c.is_digit(radix));
    let (digits, exponent) = text.split_once(exponent_mark).unwrap_or((text, "0"));
    all_digits(&digits.replacen('.', "", 1), radix)
        && all_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent), 10)
}

fn fraction(significand: u64, halvings: u32) -> String {
    // Anything smaller rounds to zero as well.
    let halvings = halvings.min(u128::BITS - 1);
    let scaled = u128::from(significand) * ONE;
    let (floor, rest, half) = (scaled >> halvings, scaled % (1 << halvings), 1 << (halvings - 1));
    let rounded = floor + u128::from(rest > half || (rest == half && floor % 2 == 1));
    let text = format!("{}.{:0DECIMALS$}", rounded / ONE, rounded % ONE);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

fn whole_number(significand: u64, mut doublings: u32) -> String {
    // Groups of 17 digits, the lowest first.
    let mut groups = vec![u128::from(significand) % ONE, u128::from(significand) / ONE];
    while doublings > 0 {
        let shift = doublings.min(ONE.ilog2());
        let mut carry = 0;
        for group in &mut groups {
            let shifted = (*group << shift) + carry;
            (*group, carry) = (shifted % ONE, shifted / ONE);
        }
        groups.extend((carry > 0).then_some(carry));
        doublings -= shift;
    }
    let mut text = String::new();
    for group in groups.iter().rev() {
        write!(text, "{group:0DECIMALS$}").expect("a String accepts every write");
    }
    text.trim_start_matches('0').to_owned()
}
