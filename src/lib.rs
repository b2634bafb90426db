//! Nishan trains and runs sequence taggers: named entities, parts of speech and chunks.
//!
//! The names at the top of this crate are all that most programs need: [`Request`] trains,
//! [`Model`] loads and saves, [`Pipeline`] tags, and [`evaluate`] scores. The modules hold the
//! engine beneath them, which may change freely.
//!
//! The default features add the `engine` binary (`cli`), the module `serve` (`server`) and
//! downloads from the Hugging Face Hub (`hub`). A program that needs none of them can set `default-features = false`.
//!
//! ```
//! use std::sync::atomic::AtomicBool;
//!
//! use nishan::{Device, Model, Pipeline, Request};
//!
//! let (device, out) = (Device::cpu(None)?, tempfile::tempdir()?);
//! let request = Request {
//!     train: vec!["examples/sample/train.conll".into()],
//!     out: out.path().into(),
//!     preset: Some("crf".into()),
//!     ..Request::default()
//! };
//! request.run(&device, &AtomicBool::new(false), |_event| {})?;
//!
//! let mut pipeline = Pipeline::new(&Model::load(out.path(), &device)?)?;
//! let sentences = pipeline.tag_text("She moved to Karachi last year.")?;
//! assert_eq!(sentences[0].spans[0].text, "Karachi");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod bench;
pub mod corpus;
pub mod device;
pub mod experiment;
pub mod files;
pub mod html;
pub mod hub;
pub mod model;
pub mod ops;
pub mod parameter;
mod plot;
pub mod pretrain;
pub mod score;
#[cfg(feature = "server")]
pub mod serve;
pub mod spool;
pub mod tag;
pub mod tape;
pub mod train;
pub mod vectors;

pub use corpus::{CharSpan, Corpus, Document, Id, ReadOptions};
pub use device::Device;
pub use model::{Model, open_gpu};
pub use score::Report;
pub use tag::{Entity, Options, Pipeline, Tagged, Tagger};
pub use train::{Event, Existing, Request, Trained, evaluate};
