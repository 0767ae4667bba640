//! From a quantity to a place in a drawing.

use serde::Serialize;

const MOST_TICKS: f64 = 8.0;

/// Maps zero to `from`, and `max` to `to`.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub(super) max: f64,
    pub(super) from: f64,
    pub(super) to: f64,
}

#[derive(Serialize)]
pub(super) struct Tick {
    at: f64,
    label: String,
}

impl Scale {
    /// To a tenth of a unit, which is finer than a screen.
    pub(super) fn place(self, value: f64) -> f64 {
        let share = if self.max > 0.0 { (value / self.max).clamp(0.0, 1.0) } else { 0.0 };
        ((self.from + share * (self.to - self.from)) * 10.0).round() / 10.0
    }

    /// At round values, no closer than `finest`.
    pub(super) fn ticks(self, finest: f64, unit: &str) -> Vec<Tick> {
        let rough = (self.max / MOST_TICKS).max(finest);
        let power = 10f64.powf(rough.log10().floor());
        let step =
            [1.0, 2.0, 5.0].into_iter().find(|it| it * power >= rough).unwrap_or(10.0) * power;
        let values = (0..).map(|index| (f64::from(index) * step * 1000.0).round() / 1000.0);
        let tick = |value| Tick { at: self.place(value), label: format!("{value}{unit}") };
        values.take_while(|value| *value <= self.max).map(tick).collect()
    }
}
