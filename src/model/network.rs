//! The tree of a tagger's layers:
//!
//! ```text
//! word embedding ┐
//! characters     ├─ join ─ (Bi)LSTM ─ [dense ─ attention] ─ scores (+ sparse features) ─ softmax | CRF
//! case, columns  │   └─ [highway ─ word language model: an extra loss]
//! transformer    ┘
//! ```

use super::layers::{Crf, HeadVars, SentenceEncoder, SparseFeatures};
use super::lexicon::Lexicon;
use super::recorder::Recorder;
use super::settings::Settings;
use crate::device::{Result, Segments};
use crate::ops::Scores;
use crate::parameter::{Axis, Names, Parameter, Parameters};
use crate::tape::Var;

pub struct Network {
    pub encoder: Option<SentenceEncoder>,
    pub features: Option<SparseFeatures>,
    pub crf: Crf,
    /// Those of all the layers.
    pub parameters: Parameters,
}

impl Network {
    /// Its parameters have no memory yet.
    pub fn new(settings: &Settings, lexicon: &Lexicon, tags: usize) -> Network {
        let mut parameters = Parameters::default();
        Network {
            encoder: settings
                .is_neural()
                .then(|| SentenceEncoder::new(&mut parameters, settings, lexicon, tags)),
            features: SparseFeatures::new(&mut parameters, settings, lexicon, tags),
            crf: Crf::new(&mut parameters, settings, tags),
            parameters,
        }
    }

    /// The parameter that has a row for each of these names, if there is one.
    pub fn table_of(&self, names: Names) -> Option<&Parameter> {
        self.parameters
            .values()
            .find(|parameter| matches!(parameter.axes[0], Axis::Names(own, _) if own == names))
    }

    /// The lattice's scores, from the encoder's states, the sparse features, or both. `legal` is as
    /// in [`Scores`].
    pub fn score(
        &self,
        recorder: &mut Recorder,
        states: Option<(&HeadVars, Var)>,
        sentences: Segments,
        legal: &[f32],
    ) -> Result<Scores> {
        let sparse = self
            .features
            .as_ref()
            .map(|features| features.forward(recorder, sentences.rows))
            .transpose()?;
        let (emissions, tables) = match states {
            Some((head, states)) => head.forward(recorder.tape, states, sparse, sentences)?,
            None => (
                sparse.expect("checked settings give a model layers or features"),
                None,
            ),
        };
        self.crf
            .forward(recorder.tape, sentences, emissions, tables, legal)
    }
}
