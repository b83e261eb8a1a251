//! How a figure grows with the size of the input: the exponent that two sizes show.

use schemars::JsonSchema;
use serde::Serialize;

use super::drift::Drift;
use super::risk::Test;

/// Growth is projected to an input that is this many times the new side's.
pub const PROJECTED_SCALE: f64 = 100.0;

const N_LOG_N: f64 = 1.3;
/// The exponents that each order can show between two sizes, where lower terms and logarithms still count.
const ORDERS: [(f64, Order); 9] = [
    (0.05, Order::Constant),
    (0.9, Order::BelowLinear),
    (1.04, Order::Linear),
    (N_LOG_N, Order::NLogN),
    (1.8, Order::AboveLinear),
    (2.2, Order::Quadratic),
    (2.8, Order::AboveQuadratic),
    (3.2, Order::Cubic),
    (f64::INFINITY, Order::AboveCubic),
];
/// Calls that grow more slowly than this say nothing of the loops within the function.
const FIXED_CALLS: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// It is infinite if a side has no samples.
    pub exponent: f64,
    /// The least and the most that it can be. Counts leave no doubt.
    pub interval: [f64; 2],
    pub source: GrowthSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GrowthSource {
    Calls,
    /// The self time, or whatever else is compared.
    Metric,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Constant,
    BelowLinear,
    Linear,
    NLogN,
    AboveLinear,
    Quadratic,
    AboveQuadratic,
    Cubic,
    AboveCubic,
}

impl Growth {
    /// Calls are exact, but they miss a loop within the function. So its time decides where that clearly grows faster.
    pub(super) fn of(calls: [Option<u64>; 2], test: Option<&Test>, allowance: Drift, scale: f64) -> Option<Self> {
        let exponent = |ratio: f64| ratio.ln() / scale.ln();
        let measured = test.map(|test| {
            let [low, high] = test.contrast.ratio_interval(test.risk);
            let interval = [low / allowance.high, high / allowance.low].map(exponent);
            Self { exponent: exponent(test.contrast.ratio()), interval, source: GrowthSource::Metric }
        });
        let of_calls = match calls {
            // It has only one size to go by.
            [Some(0), _] | [_, Some(0)] => return None,
            [Some(old), Some(new)] => exponent(new as f64 / old as f64),
            _ => return measured,
        };
        let counted = Self { exponent: of_calls, interval: [of_calls; 2], source: GrowthSource::Calls };
        Some(measured.filter(|it| it.interval[0] > of_calls || of_calls.abs() < FIXED_CALLS).unwrap_or(counted))
    }

    /// A wide interval has an order only if it holds just one whole exponent, or lies within one order.
    pub fn order(&self) -> Option<Order> {
        let order_of = |exponent: f64| ORDERS.iter().find(|(limit, _)| exponent <= *limit).map(|&(_, order)| order);
        let [low, high] = self.interval;
        if order_of(low) == order_of(high) {
            return order_of(low);
        }
        (low.ceil() == high.floor()).then(|| order_of(high.floor())).flatten()
    }

    /// Whether it is certainly above n log n.
    pub fn is_steep(&self) -> bool {
        self.interval[0] > N_LOG_N
    }

    /// What a cost is multiplied by at the projected size. Noise would be multiplied too, so of the possible exponents
    /// this takes the one nearest to linear.
    pub(super) fn projection(&self) -> f64 {
        let [low, high] = self.interval;
        PROJECTED_SCALE.powf(1.0_f64.max(low).min(high))
    }
}
