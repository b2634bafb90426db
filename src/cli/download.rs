//! Showing how a download goes.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nishan::hub::Fetched;

/// It is on the screen only while a file is under way.
#[derive(Default)]
pub struct DownloadBar(Option<ProgressBar>);

impl DownloadBar {
    pub fn show(&mut self, Fetched { done, total }: Fetched) {
        let bar = self.0.get_or_insert_with(|| {
            let template =
                "downloading {wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            ProgressBar::new(total)
                .with_style(style)
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_position(done);
        if done >= total {
            self.0 = None;
        }
    }
}
