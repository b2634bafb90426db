//! An experiment's file, and the settings that it stands for.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Table, Value};

use super::{Error, Result};
use crate::model::{Preset, Settings, flatten};
use crate::train::read_config;

/// The most runs that an experiment may have.
pub const MOST_RUNS: usize = 10_000;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    pub title: String,
    pub seeds: Vec<u32>,
    /// With 2 or more, each corpus's training data is cut into so many parts, and each is the test
    /// set in turn.
    pub folds: usize,
    pub corpora: IndexMap<String, Files>,
    /// What `{NAME}` stands for in the text of any setting.
    pub values: IndexMap<String, String>,
    /// For each file name, the options of `engine pretrain` that make it. `{NAME}` then stands for
    /// that file.
    pub pretrain: IndexMap<String, Vec<String>>,
    /// For all rows.
    set: Table,
    /// The values to try for each key. Every combination is tried, unless `samples` is given.
    search: Table,
    /// How many random points of `search` to try.
    samples: usize,
    rows: Vec<Row>,
}

impl Default for Experiment {
    fn default() -> Experiment {
        let (corpora, values, pretrain) = Default::default();
        let (title, set, search, rows) = Default::default();
        Experiment {
            title,
            seeds: vec![1],
            folds: 0,
            corpora,
            values,
            pretrain,
            set,
            search,
            samples: 0,
            rows,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Files {
    pub train: PathBuf,
    pub dev: Option<PathBuf>,
    pub test: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Row {
    name: String,
    preset: Option<String>,
    set: Table,
}

/// A row at one point of the search.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub row: String,
    /// The searched keys with their values.
    pub point: String,
    /// Or else the value that it needs and was not given.
    pub settings: std::result::Result<Settings, String>,
}

type Point = Vec<(String, Value)>;

impl Experiment {
    /// Corpora are found from the folder of the file.
    pub fn read(path: &Path) -> Result<Experiment> {
        let mut experiment: Experiment = toml::from_str(&read_config(path)?)
            .map_err(|error| Error::File(format!("{}: {error}", path.display())))?;
        for Files { train, dev, test } in experiment.corpora.values_mut() {
            [Some(train), dev.as_mut(), test.as_mut()]
                .into_iter()
                .flatten()
                .for_each(|file| *file = path.with_file_name(&*file));
        }
        if experiment.seeds.is_empty() || experiment.folds == 1 || experiment.folds > 100 {
            return Err(Error::File(format!(
                "{}: seeds must not be empty, and folds must be from 2 to 100",
                path.display()
            )));
        }
        Ok(experiment)
    }

    /// `text` with its `{NAME}`s filled in, or the first name that has no value.
    pub fn fill(&self, text: &str) -> std::result::Result<String, String> {
        let Some((before, (name, after))) = text
            .split_once('{')
            .and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
        else {
            return Ok(text.into());
        };
        Ok(format!(
            "{before}{}{}",
            self.values.get(name).ok_or(name)?,
            self.fill(after)?
        ))
    }

    fn points(&self) -> Result<Vec<Point>> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut points = vec![Point::new(); self.samples.clamp(1, MOST_RUNS + 1)];
        for (key, values) in flatten(self.search.clone()) {
            let invalid = || {
                Error::File(format!(
                    "search.{key} must be a list of values, or with samples a range such as {{ log = [0.001, 0.1] }}"
                ))
            };
            let values = values
                .as_array()
                .filter(|values| !values.is_empty())
                .ok_or_else(invalid)?;
            let range = key
                .rsplit_once('.')
                .filter(|(_, scale)| matches!(*scale, "log" | "linear"));
            if let Some((key, scale)) = range {
                let ends: Vec<f64> = values
                    .iter()
                    .filter_map(|end| end.as_float().or(end.as_integer().map(|end| end as f64)))
                    .collect();
                let ([low, high], 1..) = (&ends[..], self.samples) else {
                    return Err(invalid());
                };
                for point in &mut points {
                    let value = if scale == "log" {
                        low * (high / low).powf(random.f64())
                    } else {
                        low + (high - low) * random.f64()
                    };
                    let short = format!("{value:.2e}").parse().unwrap_or(value);
                    point.push((
                        key.into(),
                        if values[0].is_integer() {
                            (value.round() as i64).into()
                        } else {
                            short.into()
                        },
                    ));
                }
            } else if self.samples > 0 {
                points.iter_mut().for_each(|point| {
                    point.push((key.clone(), values[random.usize(..values.len())].clone()))
                });
            } else {
                let with = |point: &Point, value: &Value| {
                    [point.clone(), vec![(key.clone(), value.clone())]].concat()
                };
                points = points
                    .iter()
                    .flat_map(|point| values.iter().map(move |value| with(point, value)))
                    .take(MOST_RUNS + 1)
                    .collect();
            }
        }
        Ok(points)
    }

    /// Every row at every point. `assignments` override the file.
    pub fn candidates(&self, assignments: &[String]) -> Result<Vec<Candidate>> {
        let points = self.points()?;
        let only_row = [Row::default()];
        let mut candidates = Vec::<Candidate>::new();
        let rows = if self.rows.is_empty() {
            &only_row[..]
        } else {
            &self.rows
        };
        if rows.len() * points.len() * self.seeds.len() * self.folds.max(1) * self.corpora.len()
            > MOST_RUNS
        {
            return Err(Error::File(format!(
                "the experiment has more than {MOST_RUNS} runs\nhelp: give samples, to try only so many points"
            )));
        }
        for row in rows {
            let keys = flatten(self.set.clone())
                .into_iter()
                .chain(flatten(row.set.clone()))
                .chain(flatten(self.search.clone()));
            let keys: Vec<String> = keys
                .map(|(key, _)| key)
                .chain(assignments.iter().cloned())
                .collect();
            let preset = row.preset.as_deref().map_or(
                Ok(Preset::usual(keys.iter().map(String::as_str))),
                Preset::find,
            )?;
            let name = if row.name.is_empty() {
                preset.name
            } else {
                &row.name
            };
            if candidates.iter().any(|candidate| candidate.row == name) {
                return Err(Error::File(format!(
                    "two rows are called {name}\nhelp: give each a name of its own"
                )));
            }
            for point in &points {
                let own = [
                    flatten(self.set.clone()),
                    flatten(row.set.clone()),
                    point.clone(),
                ]
                .concat();
                let own: std::result::Result<Vec<String>, String> = own
                    .iter()
                    .map(|(key, value)| self.fill(&assignment(key, value)))
                    .collect();
                let settle = |own: &Vec<String>| {
                    let mut settings = preset.settings();
                    own.iter()
                        .chain(assignments)
                        .try_for_each(|assignment| settings.assign(assignment))?;
                    settings.check().map(|()| settings)
                };
                let settings = match own {
                    Ok(own) => Ok(settle(&own)
                        .map_err(|error| Error::File(format!("row {name}: {error}")))?),
                    Err(missing) => Err(missing),
                };
                let point = point
                    .iter()
                    .map(|(key, value)| assignment(key, value))
                    .collect::<Vec<_>>()
                    .join(" ");
                candidates.push(Candidate {
                    row: name.into(),
                    point,
                    settings,
                });
            }
        }
        Ok(candidates)
    }
}

/// As `--set` takes it, with no quotes around text.
fn assignment(key: &str, value: &Value) -> String {
    let bare = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    format!(
        "{key}={}",
        value.as_array().map_or_else(
            || bare(value),
            |items| items.iter().map(bare).collect::<Vec<_>>().join(",")
        )
    )
}
