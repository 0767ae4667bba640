//! The improved estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (2017), which Redis uses too. Its operations round alike on every machine.

use std::f64::consts::LN_2;

use super::{MAX_RANK, REGISTERS};

pub(super) fn count(ranks: &[u8; REGISTERS]) -> i64 {
    let mut histogram = [0u32; MAX_RANK as usize + 1];
    ranks.iter().for_each(|&rank| histogram[usize::from(rank)] += 1);
    let [empty, between @ .., full] = histogram.map(f64::from);
    let registers = REGISTERS as f64;
    let of_full = registers * tau((registers - full) / registers);
    let of_occupied = between.iter().rfold(of_full, |sum, count| (sum + count) * 0.5);
    let sum = of_occupied + registers * sigma(empty / registers);
    (0.5 / LN_2 * registers * registers / sum).round() as i64
}

/// Corrects for the share of the registers that are empty.
fn sigma(share: f64) -> f64 {
    if share == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (share, 0.5);
    converge(share, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// Corrects for the registers that are full, given the share that are not.
fn tau(share: f64) -> f64 {
    if share == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (share, 1.0);
    let sum = converge(1.0 - share, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}

/// Adds terms until one makes no difference.
fn converge(mut sum: f64, mut term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
