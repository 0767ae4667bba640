//! Integers in the one spelling that Redis accepts.

/// Parses text that printing the result would give back: no `+`, spaces, leading zeros or `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(magnitude(digits)?),
        digits => magnitude(digits)?.try_into().ok(),
    }
}

#[inline]
fn magnitude(digits: &[u8]) -> Option<u64> {
    // Nineteen digits cover every i64 and cannot overflow a u64.
    if !matches!(digits, [b'1'..=b'9', ..]) || digits.len() > 19 {
        return None;
    }
    digits.iter().try_fold(0, |total, digit| {
        digit.is_ascii_digit().then(|| total * 10 + u64::from(digit - b'0'))
    })
}
