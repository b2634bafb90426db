//! Precision, recall and F1, the kinds of error behind them, and their significance.

mod evaluate;
mod mode;
mod report;
mod significance;

pub use evaluate::{Error, Seen, evaluate, evaluate_with_seen};
pub use mode::Mode;
pub use report::{Counts, Errors, Mistake, Report, Scores, SeenAndUnseen, TypeScores, percent};
pub use significance::{Comparison, Interval, bootstrap, compare};
