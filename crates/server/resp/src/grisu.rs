//! The decimal digits of a double, by Loitsch's Grisu2.
//!
//! Its digits always read back as the same double, but now and then are not the fewest that would:
//! 1e23 comes out as 9.999999999999999e22. Redis prints them, so Rust's own formatting will not do.

use std::f64::consts::LOG10_2;

/// `significand * 10^exponent`.
pub(crate) struct Decimal {
    pub(crate) significand: u64,
    pub(crate) exponent: i32,
}

/// `significand * 2^exponent`.
#[derive(Clone, Copy)]
struct Binary {
    significand: u64,
    exponent: i32,
}

const LEAST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;

/// Every eighth power of ten, from the least.
static POWERS: [Binary; 87] = {
    let mut powers = [Binary { significand: 0, exponent: 0 }; 87];
    let mut index = 0;
    while index < powers.len() {
        powers[index] = power_of_ten(LEAST_POWER + index as i32 * POWER_STEP);
        index += 1;
    }
    powers
};

/// Works in 124 bits, so that the errors of all the steps stay far below the 64 that are kept.
const fn power_of_ten(mut power: i32) -> Binary {
    let (mut wide, mut exponent) = (1u128 << 123, -123);
    while power != 0 {
        (wide, exponent) =
            if power > 0 { (wide * 10, exponent) } else { (wide * 16 / 10, exponent - 4) };
        let excess = 4 - wide.leading_zeros();
        (wide, exponent) = (wide >> excess, exponent + excess as i32);
        power -= power.signum();
    }
    Binary { significand: ((wide + (1 << 59)) >> 60) as u64, exponent: exponent + 60 }
}

/// The value must be positive and finite.
pub(crate) fn decimal(value: f64) -> Decimal {
    let ([low, exact, high], exponent) = neighbourhood(value);
    let (power, scale) = scale_for(exponent);
    let scaled = |significand: u64| {
        ((u128::from(significand) * u128::from(scale.significand) + (1 << 63)) >> 64) as u64
    };
    // Each product may be off by one, so only what lies further inside is sure to read back.
    let (low, exact, high) = (scaled(low) + 1, scaled(exact), scaled(high) - 1);
    let fraction_bits = (exponent + scale.exponent + 64).unsigned_abs();
    let found = shortest_between(low, exact, high, fraction_bits);
    Decimal { exponent: found.exponent - power, ..found }
}

/// The value between the two points halfway to its neighbours, and their common exponent.
fn neighbourhood(value: f64) -> ([u64; 3], i32) {
    const IMPLIED: u64 = 1 << (f64::MANTISSA_DIGITS - 1);
    let (stored, biased) = (value.to_bits() % IMPLIED, (value.to_bits() / IMPLIED) as i32);
    let significand = if biased == 0 { stored } else { stored + IMPLIED };
    // Doubles lie twice as close just below a power of two.
    let (quarters, below) = (significand * 4, if significand == IMPLIED { 1 } else { 2 });
    let shift = (quarters + 2).leading_zeros();
    let points = [quarters - below, quarters, quarters + 2].map(|point| point << shift);
    (points, biased.max(1) - 1075 - 2 - shift as i32)
}

/// A power of ten that leaves a number of this binary exponent with 32 to 60 bits of fraction.
fn scale_for(exponent: i32) -> (i32, Binary) {
    let estimate = (f64::from(-exponent - POWERS.len() as i32) * LOG10_2) as i32;
    let mut index = (estimate - LEAST_POWER) / POWER_STEP;
    loop {
        let scale = POWERS[index as usize];
        match -(exponent + scale.exponent + 64) {
            61.. => index += 1,
            ..32 => index -= 1,
            _ => return (LEAST_POWER + index * POWER_STEP, scale),
        }
    }
}

/// Takes digits of `high` until they pass `low`, then moves the last one towards `exact`.
fn shortest_between(low: u64, exact: u64, high: u64, fraction_bits: u32) -> Decimal {
    let [mut rest, mut slack, mut target] = [high, high - low, high - exact].map(u128::from);
    let (mut significand, mut exponent) = (0, 9);
    // What a one in the digit at hand is worth.
    let mut unit = 1_000_000_000u128 << fraction_bits;
    loop {
        significand = significand * 10 + (rest / unit) as u64;
        rest %= unit;
        if rest < slack || (rest == slack && exponent >= 0) {
            break;
        }
        if exponent > 0 {
            unit /= 10;
        } else {
            (rest, slack, target) = (rest * 10, slack * 10, target * 10);
        }
        exponent -= 1;
    }
    while rest + unit <= slack && (rest + unit).abs_diff(target) < rest.abs_diff(target) {
        (significand, rest) = (significand - 1, rest + unit);
    }
    Decimal { significand, exponent }
}
