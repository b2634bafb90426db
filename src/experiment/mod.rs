//! Many training runs from one file: rows of presets and settings, over corpora, folds and seeds.
//!
//! Each run has a folder named after its data, its settings and the bytes of the files that they
//! name, so an experiment goes on where it stopped, and one that is edited repeats only what
//! changed. Of a row's settings the best on dev is chosen, and only its test score is shown.

mod error;
mod file;
mod pictures;
mod run;
mod table;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub use error::{Error, Result};
pub use file::{Candidate, Experiment, Files, MOST_RUNS};
use parking_lot::Mutex;
pub use run::{Outcome, Run, RunResult};
pub use table::Line;
use walkdir::WalkDir;

use crate::corpus::{Corpus, ReadOptions, assign_parts};
use crate::device::Device;
use crate::files::{checksum, write_atomically};
use crate::model::{self, Settings};
use crate::score::Scores;
use crate::tag::Tagger;
use crate::train::{self, Existing, Job};

const OUTCOME_FILE: &str = "outcome.json";

pub struct Setup<'a> {
    pub experiment: &'a Experiment,
    pub out: &'a Path,
    pub reading: &'a ReadOptions,
    /// Use only the first so many sentences of each training set.
    pub sentences: Option<usize>,
    /// Each takes one run at a time.
    pub devices: &'a [Device],
    pub stop: &'a AtomicBool,
}

/// `name` as part of a file's name.
fn slug(name: &str) -> String {
    name.chars()
        .take(40)
        .map(|character| {
            if character.is_alphanumeric() {
                character
            } else {
                '-'
            }
        })
        .collect::<String>()
        .to_lowercase()
}

fn write(path: PathBuf, text: &str) -> Result<()> {
    write_atomically(&path, |out| out.write_all(text.as_bytes()))
        .map_err(|source| Error::Write { path, source })
}

/// The files that `settings` name, and those in the folder of their encoder.
fn inputs(settings: &Settings) -> Vec<PathBuf> {
    let of_encoder = WalkDir::new(&settings.encoder.name)
        .max_depth(1)
        .sort_by_file_name();
    let of_encoder = of_encoder
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path());
    let named = settings.files().map(PathBuf::from);
    named
        .chain(of_encoder.filter(|path| path.is_file()))
        .collect()
}

/// The checksum of each file that the settings of `runs` name. However many runs share a file, it
/// is read once.
fn checksums(runs: &[Run]) -> Result<HashMap<PathBuf, Option<u32>>> {
    let mut checksums = HashMap::new();
    for path in runs
        .iter()
        .flat_map(|run| &run.candidate.settings)
        .flat_map(inputs)
    {
        if let Entry::Vacant(entry) = checksums.entry(path) {
            let own = checksum(entry.key()).map_err(|source| model::Error::Read {
                path: entry.key().clone(),
                source,
            })?;
            entry.insert(own);
        }
    }
    Ok(checksums)
}

impl Setup<'_> {
    /// Carries out the runs that are not finished yet, and writes the tables and pictures. Returns
    /// the Markdown.
    pub fn run(&self, runs: &[Run], observe: impl Fn(&Run, &RunResult) + Sync) -> Result<String> {
        std::fs::create_dir_all(self.out).map_err(|source| Error::Write {
            path: self.out.into(),
            source,
        })?;
        let checksums = checksums(runs)?;
        let next = AtomicUsize::new(0);
        let results = Mutex::new(vec![Err(String::new()); runs.len()]);
        let failure = Mutex::new(None);
        let work = |device: &Device| {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in
                numbers.take_while(|&number| number < runs.len() && failure.lock().is_none())
            {
                match self.execute(&runs[number], &checksums, device) {
                    Ok(result) => {
                        observe(&runs[number], &result);
                        results.lock()[number] = result;
                    }
                    Err(error) => _ = failure.lock().get_or_insert(error),
                }
            }
        };
        std::thread::scope(|scope| {
            self.devices
                .iter()
                .for_each(|device| _ = scope.spawn(|| work(device)))
        });
        failure.into_inner().map_or(Ok(()), Err)?;

        let lines = table::lines(runs, results.into_inner());
        let mut markdown = table::markdown(&self.experiment.title, &lines);
        for (number, of_corpus) in lines
            .chunk_by(|one, other| one.corpus == other.corpus)
            .enumerate()
        {
            for (kind, picture) in pictures::draw(of_corpus) {
                let name = format!("{}-{}-{kind}.svg", number + 1, slug(&of_corpus[0].corpus));
                write(self.out.join(&name), &picture)?;
                markdown += &format!("\n![{kind}]({name})\n");
            }
        }
        write(self.out.join("results.csv"), &table::csv(&lines))?;
        write(self.out.join("results.md"), &markdown)?;
        Ok(table::markdown(&self.experiment.title, &lines))
    }

    /// The training, dev and test data of a run.
    fn data(&self, run: &Run, settings: &Settings) -> Result<(Corpus, Corpus, Option<Corpus>)> {
        let files = &self.experiment.corpora[&run.corpus];
        let options = ReadOptions {
            input_columns: settings.input_columns(),
            ..self.reading.clone()
        };
        let read = |path: &PathBuf| Corpus::read(std::slice::from_ref(path), &options);
        let mut data = read(&files.train)?;
        let dev = files.dev.as_ref().map(read).transpose()?;
        let mut test = files.test.as_ref().map(read).transpose()?;
        data.sentences
            .truncate(self.sentences.unwrap_or(usize::MAX));
        if let Some(fold) = run.fold {
            let parts = assign_parts(
                data.sentences.len(),
                &vec![1.0 / self.experiment.folds as f64; self.experiment.folds],
                Some(1),
            );
            let mut parts = parts.into_iter();
            let sentences = data
                .sentences
                .extract_if(.., |_| parts.next() == Some(fold))
                .collect();
            test = Some(Corpus {
                sentences,
                ..data.clone()
            });
        }
        // The same sentences are held out for every seed, so that rows differ in nothing else.
        let (data, dev) = match dev {
            Some(dev) => (data, dev),
            None => train::hold_out(data, 1)?,
        };
        Ok((data, dev, test))
    }

    fn execute(
        &self,
        run: &Run,
        checksums: &HashMap<PathBuf, Option<u32>>,
        device: &Device,
    ) -> Result<RunResult> {
        let mut settings = match &run.candidate.settings {
            Ok(settings) => settings.clone(),
            Err(missing) => return Ok(Err(format!("needs --value {missing}=…"))),
        };
        settings.training.seed = run.seed.into();
        let (data, dev, test) = self.data(run, &settings)?;
        let identity = (
            settings.to_toml(),
            train::fingerprint(&settings, [&data, &dev].into_iter().chain(&test)),
            inputs(&settings)
                .into_iter()
                .map(|path| checksums.get(&path).copied().flatten())
                .collect::<Vec<_>>(),
        );
        let name = format!(
            "{}-{}-seed{}-{:08x}",
            slug(&run.corpus),
            slug(&run.candidate.row),
            run.seed,
            crc32fast::hash(format!("{identity:?}").as_bytes())
        );
        let out = self.out.join("runs").join(name);
        if let Some(outcome) = std::fs::read(out.join(OUTCOME_FILE))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        {
            return Ok(Ok(outcome));
        }
        // L-BFGS needs a CPU, even where the other rows have a GPU.
        let on_cpu = (!settings.is_neural() && matches!(device, Device::Gpu(_)))
            .then(|| Device::cpu(None))
            .transpose()
            .map_err(model::Error::from)?;
        let device = on_cpu.as_ref().unwrap_or(device);
        let job = Job {
            settings: &settings,
            train: &data,
            dev: &dev,
            out: &out,
            existing: Existing::Resume,
            device,
            init: None,
            forget_types: false,
            stop: self.stop,
        };
        let (model, progress) = match train::train(job, |_| {}) {
            Err(train::Error::NotFinite { epoch, .. }) => {
                return Ok(Err(format!("diverged in epoch {epoch}")));
            }
            Err(train::Error::Busy(_)) => {
                return Ok(Err(
                    "the same run is going on elsewhere; run the command again afterwards".into(),
                ));
            }
            Err(train::Error::Interrupted) => return Err(Error::Interrupted),
            outcome => outcome?,
        };
        let report = test
            .map(|test| {
                train::evaluate(
                    &mut Tagger::new(&model)?,
                    &train::gold_for(&model, test)?.sentences,
                )
            })
            .transpose()?;
        let outcome = Outcome {
            dev_f1: progress.best().map_or(0.0, |best| best.dev_f1),
            test: report.as_ref().map(|report| Scores {
                precision: report.precision,
                recall: report.recall,
                f1: report.f1,
            }),
            types: report
                .iter()
                .flat_map(|report| &report.types)
                .map(|kind| (kind.name.clone(), kind.scores.f1))
                .collect(),
            epochs: progress.epochs,
        };
        write(
            out.join(OUTCOME_FILE),
            &serde_json::to_string(&outcome).expect("an outcome is plain data"),
        )?;
        // It is several times the model's size, and a finished run has no use for it.
        let _ = std::fs::remove_file(out.join(train::CHECKPOINT_FILE));
        Ok(Ok(outcome))
    }
}
