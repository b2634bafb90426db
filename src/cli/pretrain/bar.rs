//! Showing how pretraining is going.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressStyle};
use nishan::pretrain::{Progress, Stage};

/// A progress bar where standard error is a terminal, and a line an epoch everywhere.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        Self(ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear))
    }

    /// A closed standard error is no reason to lose a run.
    pub fn say(&self, line: impl std::fmt::Display) {
        let _ = self.0.suspend(|| writeln!(io::stderr(), "{line}"));
    }
}

impl Progress for Bar {
    fn start(&self, stage: Stage, steps: u64) {
        let template = match stage {
            Stage::Reading => "reading {bytes} ({bytes_per_sec})",
            _ => "{msg} {wide_bar} {percent:>3}%, {eta} left",
        };
        self.0
            .set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        self.0.reset();
        self.0.set_length(steps);
        self.0.set_message(format!("{stage:?}").to_lowercase());
    }

    fn advance(&self, steps: u64) {
        self.0.inc(steps);
    }

    fn epoch(&self, epoch: usize, loss: f64) {
        self.say(format_args!("epoch {epoch}: loss {loss:.4}"));
    }

    fn perplexity(&self, perplexity: f64) {
        self.say(format_args!("held-out perplexity {perplexity:.3}"));
    }
}
