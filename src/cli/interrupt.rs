//! Ctrl-C, and requests to end.

use std::sync::atomic::{AtomicBool, Ordering};

/// Set by the first Ctrl-C or request to end.
pub static STOP: AtomicBool = AtomicBool::new(false);

/// The first signal sets [`STOP`] and lets the work save itself. A second ends it at once, which
/// loses no finished file.
pub fn on_interrupt(notify: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    match ctrlc::set_handler(move || {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(1)
        } else {
            notify()
        }
    }) {
        Err(ctrlc::Error::MultipleHandlers) => Ok(()),
        outcome => Ok(outcome?),
    }
}
