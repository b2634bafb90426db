//! Training as users ask for it: from the names of files and of settings. The command and the
//! libraries share this.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use super::{
    Error, Event, Existing, Job, Progress, Result, evaluate, hold_out, stored_settings, train,
};
use crate::corpus::{self, Corpus, Names, Problem, ReadOptions, Scheme, WORD, Warning};
use crate::device::{Cpu, Device};
use crate::model::{self, Model, Preset, Settings, limits};
use crate::score::Report;
use crate::tag::Tagger;

const LONGEST_CONFIG: u64 = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub train: Vec<PathBuf>,
    /// With none, a tenth of the training data is held out.
    pub dev: Vec<PathBuf>,
    pub test: Vec<PathBuf>,
    pub out: PathBuf,
    pub preset: Option<String>,
    /// A pretrained transformer to start from: its name on the Hugging Face Hub, or its folder.
    pub encoder: Option<PathBuf>,
    /// A TOML file, which overrides the preset.
    pub config: Option<PathBuf>,
    /// `KEY=VALUE`, which override both.
    pub assignments: Vec<String>,
    /// A model to fine-tune.
    pub init: Option<PathBuf>,
    /// In fine-tuning, take `O` at its word, so that the model unlearns the entity types that the
    /// data never labels.
    pub forget_types: bool,
    pub existing: Existing,
    /// Learn how the data's words are made of syllables, in place of its labels.
    pub segmenter: bool,
    pub reading: ReadOptions,
}

pub struct Trained {
    /// The best on dev.
    pub model: Model,
    pub progress: Progress,
    pub test: Option<Report>,
}

/// The text of a file of settings, in whatever encoding an editor saved it.
pub fn read_config(path: &Path) -> Result<String> {
    let mut text = String::new();
    let failed = |cause: String| Error::Config {
        path: path.into(),
        cause,
    };
    let bytes = corpus::open(path)
        .1
        .map_err(Problem::Io)
        .and_then(|bytes| corpus::unpack(bytes, None));
    let bytes = bytes.map_err(|problem| failed(problem.to_string()))?;
    bytes
        .take(LONGEST_CONFIG + 1)
        .read_to_string(&mut text)
        .map_err(|error| failed(error.to_string()))?;
    if text.len() as u64 > LONGEST_CONFIG {
        Err(failed(format!(
            "settings may be at most {LONGEST_CONFIG} bytes"
        )))
    } else {
        Ok(text)
    }
}

/// Refuses data whose labels are not of the kind that a model has, or is to learn.
fn check_task(is_plain: bool, corpus: &Corpus) -> Result<()> {
    let task = |is_plain| if is_plain { "plain tags" } else { "entities" };
    if is_plain == (corpus.scheme == Scheme::Plain) {
        return Ok(());
    }
    let file = corpus
        .files
        .first()
        .map_or("the data", |file| &file.file)
        .into();
    Err(Error::OtherTask {
        file,
        found: task(!is_plain),
        wanted: task(is_plain),
    })
}

/// `corpus` as `model` is scored on it: checked to have its kind of labels, and for a segmenter cut
/// into syllables.
/// It gains a warning if it has labels that the model lacks.
pub fn gold_for(model: &Model, mut corpus: Corpus) -> Result<Corpus> {
    if model.tags().kinds() == [WORD] && corpus.kinds() != [WORD] {
        return Ok(corpus.for_segmenting());
    }
    check_task(model.tags().is_plain(), &corpus)?;
    warn_of_unknown(&mut corpus, |kind| model.tags().find_kind(kind).is_some());
    Ok(corpus)
}

fn warn_of_unknown(gold: &mut Corpus, is_known: impl Fn(&str) -> bool) {
    let unknown = gold.kinds().into_iter().filter(|kind| !is_known(kind));
    let names: Vec<String> = unknown
        .map(|kind| {
            if kind.is_empty() {
                "untyped entities"
            } else {
                kind
            }
            .into()
        })
        .collect();
    if !names.is_empty() {
        gold.warnings.push(Warning::UnknownLabels { names });
    }
}

/// The settings under which `model` is fine-tuned. Epochs that were fitted to its own data would
/// not suit the new.
fn inherited_settings(model: &Model) -> Settings {
    let mut settings = model.settings().clone();
    if settings.has_encoder() {
        settings.training.epochs = 0;
    }
    settings
}

impl Request {
    pub fn settings(&self, init: Option<&Model>) -> Result<Settings> {
        let stored = if self.existing == Existing::Resume {
            stored_settings(&self.out)?
        } else {
            None
        };
        let mut settings = match (&self.preset, stored.or(init.map(inherited_settings))) {
            (Some(name), _) => Preset::find(name)?.settings(),
            (None, Some(inherited)) => inherited,
            (None, None) if self.encoder.is_some() => Preset::for_encoders().settings(),
            (None, None) if self.segmenter => Preset::find("crf")?.settings(),
            (None, None) => Preset::usual(self.assignments.iter().map(String::as_str)).settings(),
        };
        if let Some(path) = &self.config {
            let in_file = |error: model::Error| Error::Config {
                path: path.clone(),
                cause: error.to_string(),
            };
            settings.apply_toml(&read_config(path)?).map_err(in_file)?;
        }
        if let Some(encoder) = &self.encoder {
            settings.encoder.name.clone_from(encoder);
        }
        self.assignments
            .iter()
            .try_for_each(|assignment| settings.assign(assignment))?;
        settings.check()?;
        Ok(settings)
    }

    /// Trains until the end, or until `stop` is set.
    pub fn run(
        &self,
        device: &Device,
        stop: &AtomicBool,
        mut observe: impl FnMut(Event),
    ) -> Result<Trained> {
        let init = self
            .init
            .as_ref()
            .map(|path| Model::load(path, &Device::Cpu(Cpu::default())))
            .transpose()?;
        let settings = self.settings(init.as_ref())?;
        let options = ReadOptions {
            input_columns: settings.input_columns(),
            ..self.reading.clone()
        };
        let mut read = |paths: &[PathBuf], learnt: Option<&Names>| {
            let mut corpus = Corpus::read(paths, &options).map_err(model::Error::from)?;
            if let Some(learnt) = learnt.filter(|_| !self.segmenter) {
                warn_of_unknown(&mut corpus, |kind| learnt.find(kind).is_some());
            }
            observe(Event::Read(&corpus));
            Ok::<_, Error>(if self.segmenter {
                corpus.for_segmenting()
            } else {
                corpus
            })
        };
        let all = read(&self.train, None)?;
        let mut learnt = Names::default();
        let inherited = init
            .iter()
            .flat_map(|model| model.tags().kinds())
            .map(String::as_str);
        inherited
            .chain(all.kinds())
            .for_each(|kind| _ = learnt.add(kind));
        // What would only fail after training is refused now.
        let mut read_scored = |paths: &[PathBuf]| {
            let Some(corpus) = (!paths.is_empty())
                .then(|| read(paths, Some(&learnt)))
                .transpose()?
            else {
                return Ok(None);
            };
            check_task(all.scheme == Scheme::Plain, &corpus)?;
            corpus
                .sentences
                .iter()
                .try_for_each(|sentence| limits::check_sentence(&settings, sentence))?;
            Ok::<_, Error>(Some(corpus))
        };
        let dev = read_scored(&self.dev)?;
        let test = read_scored(&self.test)?;
        let (data, dev) = match dev {
            Some(dev) => (all, dev),
            None => {
                let (data, dev) = hold_out(all, settings.training.seed)?;
                observe(Event::HeldOut(&dev));
                (data, dev)
            }
        };
        let job = Job {
            settings: &settings,
            train: &data,
            dev: &dev,
            out: &self.out,
            existing: self.existing,
            device,
            init: init.as_ref(),
            forget_types: self.forget_types,
            stop,
        };
        let (model, progress) = train(job, observe)?;
        let test = test
            .map(|test| evaluate(&mut Tagger::new(&model)?, &test.sentences))
            .transpose()?;
        Ok(Trained {
            model,
            progress,
            test,
        })
    }
}
