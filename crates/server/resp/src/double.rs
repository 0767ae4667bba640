//! Doubles in Redis's spelling.

use crate::grisu::{self, Decimal};

/// Whole numbers up to this size are printed with all their digits.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

/// The text of a double, as replies and files have it. Parsing it gives the double back.
#[derive(Clone, Copy)]
pub struct DoubleText {
    bytes: [u8; 32],
    len: usize,
}

impl DoubleText {
    #[inline]
    pub fn new(value: f64) -> Self {
        Self::spell(value, MAX_PLAIN_INTEGER)
    }

    /// As digests have it: a round number may get an exponent, as `1e+8` does.
    pub fn brief(value: f64) -> Self {
        Self::spell(value, 0.0)
    }

    fn spell(value: f64, max_plain_integer: f64) -> Self {
        let mut text = Self { bytes: [0; 32], len: 0 };
        if value.is_nan() {
            text.push("nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push("-");
        }
        match value.abs() {
            f64::INFINITY => text.push("inf"),
            size if size <= max_plain_integer && size as i64 as f64 == size => {
                text.push(itoa::Buffer::new().format(size as i64));
            }
            size => text.push_decimal(grisu::decimal(size)),
        }
        text
    }

    fn push_decimal(&mut self, Decimal { significand, exponent }: Decimal) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(significand);
        let whole_digits = digits.len() as i32 + exponent;
        let magnitude = whole_digits - 1;
        let zeros = |count: i32| &"0000000"[..count as usize];
        let parts = if (0..=7).contains(&exponent) {
            [digits, zeros(exponent), ""]
        } else if exponent > 0 || (exponent <= -7 && magnitude.abs() >= 4) {
            return self.push_scientific(digits, magnitude);
        } else if whole_digits <= 0 {
            ["0.", zeros(-whole_digits), digits]
        } else {
            let (whole, fraction) = digits.split_at(whole_digits as usize);
            [whole, ".", fraction]
        };
        parts.into_iter().for_each(|part| self.push(part));
    }

    fn push_scientific(&mut self, digits: &str, magnitude: i32) {
        let (first, rest) = digits.split_at(1);
        self.push(first);
        self.push(if rest.is_empty() { "" } else { "." });
        self.push(rest);
        self.push(if magnitude < 0 { "e-" } else { "e+" });
        self.push(itoa::Buffer::new().format(magnitude.abs()));
    }

    #[inline]
    fn push(&mut self, part: &str) {
        self.bytes[self.len..][..part.len()].copy_from_slice(part.as_bytes());
        self.len += part.len();
    }
}

impl AsRef<[u8]> for DoubleText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
