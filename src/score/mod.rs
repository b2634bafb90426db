//! Precision, recall and F1, the kinds of error behind them, and their significance.

mod evaluate;
mod report;
mod significance;

pub use evaluate::{Error, Mode, Seen, evaluate, evaluate_with_seen};
pub use report::{Counts, Errors, Familiarity, Mistake, Report, Scores, TypeScores, percent};
pub use significance::{Comparison, Interval, bootstrap, compare};
