//! The native half of the Python package. `nishan/__init__.py` gives it its signatures and
//! documentation.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use nishan::device::Precision;
use nishan::train::gold_for;
use nishan::{
    Corpus, Device, Document, Event, Existing, Model, Options, Pipeline, ReadOptions, Request,
    Tagged, html,
};
use parking_lot::Mutex;
use pyo3::create_exception;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

create_exception!(
    nishan,
    NishanError,
    PyValueError,
    "Bad input, or a run that failed."
);

/// The error with its causes, as the command prints it.
fn raise(error: impl Into<anyhow::Error>) -> PyErr {
    NishanError::new_err(format!("{:#}", error.into()))
}

fn open(gpu: Option<usize>, threads: Option<usize>) -> PyResult<Device> {
    match gpu {
        Some(ordinal) => nishan::open_gpu(ordinal, Precision::F32).map_err(raise),
        None => Device::cpu(threads).map_err(raise),
    }
}

/// A model by its path, or as the bytes of its file.
#[derive(FromPyObject)]
enum Source {
    Bytes(pyo3::pybacked::PyBackedBytes),
    Path(PathBuf),
}

impl Source {
    fn load(&self, device: &Device) -> PyResult<Model> {
        match self {
            Source::Bytes(bytes) => Model::from_bytes(bytes, device).map_err(raise),
            Source::Path(path) => Model::load(path, device).map_err(raise),
        }
    }
}

/// Calls from several threads take turns, and wait without the interpreter's lock.
#[pyclass(frozen)]
struct Engine {
    model: Model,
    segmenter: Option<Model>,
    pipeline: Mutex<Pipeline>,
}

impl Engine {
    fn of(model: Model, segmenter: Option<Model>) -> PyResult<Engine> {
        let mut pipeline = Pipeline::new(&model).map_err(raise)?;
        if let Some(segmenter) = &segmenter {
            pipeline = pipeline.with_segmenter(segmenter).map_err(raise)?;
        }
        Ok(Engine {
            model,
            segmenter,
            pipeline: pipeline.into(),
        })
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        python: Python,
        model: Source,
        segmenter: Option<Source>,
        gpu: Option<usize>,
        threads: Option<usize>,
    ) -> PyResult<Engine> {
        python.detach(|| {
            let device = open(gpu, threads)?;
            let segmenter = segmenter
                .as_ref()
                .map(|source| source.load(&device))
                .transpose()?;
            Engine::of(model.load(&device)?, segmenter)
        })
    }

    /// An engine for a forked process, which has the weights of this one but none of its threads.
    /// It does not wait for the pipeline, since whichever thread held that is gone too.
    fn forked(&self, python: Python, threads: Option<usize>) -> PyResult<Engine> {
        python.detach(|| {
            let device = open(None, threads)?;
            let moved = |model: &Model| model.copy_to(&device).map_err(raise);
            Engine::of(
                moved(&self.model)?,
                self.segmenter.as_ref().map(moved).transpose()?,
            )
        })
    }

    /// The sentences of each document, and any warnings.
    fn tag<'a>(
        &self,
        documents: &Bound<'a, PyAny>,
        options: &Bound<'a, PyAny>,
    ) -> PyResult<(Bound<'a, PyAny>, Vec<String>)> {
        let python = documents.py();
        let documents: Vec<Document> = depythonize(documents).map_err(raise)?;
        let options: Options = depythonize(options).map_err(raise)?;
        let (tagged, warnings) = python.detach(|| {
            let mut pipeline = self.pipeline.lock();
            (pipeline.tag(&documents, &options), pipeline.warnings())
        });
        Ok((pythonize(python, &tagged.map_err(raise)?)?, warnings))
    }

    fn evaluate<'a>(
        &self,
        python: Python<'a>,
        gold: Vec<PathBuf>,
    ) -> PyResult<(Bound<'a, PyAny>, Vec<String>)> {
        let (report, warnings) = python.detach(|| {
            let options = ReadOptions {
                input_columns: self.model.settings().input_columns(),
                ..ReadOptions::default()
            };
            let gold = gold_for(&self.model, Corpus::read(&gold, &options).map_err(raise)?)
                .map_err(raise)?;
            let report =
                nishan::evaluate(self.pipeline.lock().tagger(), &gold.sentences).map_err(raise)?;
            PyResult::Ok((
                report,
                gold.warnings.iter().map(ToString::to_string).collect(),
            ))
        })?;
        Ok((pythonize(python, &report)?, warnings))
    }

    /// The files of the model and of the segmenter.
    fn files(&self, python: Python) -> PyResult<(Vec<u8>, Option<Vec<u8>>)> {
        python.detach(|| {
            // On a GPU, reading the weights uses the stream on which another thread may be tagging.
            let _turn = self.pipeline.lock();
            Ok((
                self.model.to_bytes().map_err(raise)?,
                self.segmenter
                    .as_ref()
                    .map(Model::to_bytes)
                    .transpose()
                    .map_err(raise)?,
            ))
        })
    }

    fn labels(&self) -> (Vec<String>, bool) {
        (
            self.model.tags().kinds().to_vec(),
            self.model.tags().is_plain(),
        )
    }
}

#[pyfunction]
fn render(sentences: &Bound<PyAny>, is_plain: bool) -> PyResult<String> {
    let sentences: Vec<Tagged> = depythonize(sentences).map_err(raise)?;
    Ok(html::fragment(&sentences, is_plain))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TrainArguments {
    train: Vec<PathBuf>,
    dev: Vec<PathBuf>,
    test: Vec<PathBuf>,
    out: PathBuf,
    preset: Option<String>,
    encoder: Option<PathBuf>,
    config: Option<PathBuf>,
    assignments: Vec<String>,
    init: Option<PathBuf>,
    forget_types: bool,
    resume: bool,
    overwrite: bool,
    segmenter: bool,
    gpu: Option<usize>,
    threads: Option<usize>,
}

/// Returns the epochs and the test report. `callback` is called with each warning's text, and with
/// each epoch's record.
#[pyfunction]
fn train<'a>(
    python: Python<'a>,
    arguments: TrainArguments,
    callback: Py<PyAny>,
) -> PyResult<Bound<'a, PyAny>> {
    let TrainArguments {
        train,
        dev,
        test,
        out,
        preset,
        encoder,
        config,
        assignments,
        init,
        forget_types,
        segmenter,
        ..
    } = arguments;
    let existing = Existing::from_flags(arguments.resume, arguments.overwrite);
    let request = Request {
        train,
        dev,
        test,
        out,
        preset,
        encoder,
        config,
        assignments,
        init,
        forget_types,
        existing,
        segmenter,
        reading: ReadOptions::default(),
    };
    let stop = AtomicBool::new(false);
    let mut raised = None;
    let trained = python.detach(|| {
        let forward = |python: Python, event: Event| match event {
            Event::Read(corpus) => corpus
                .warnings
                .iter()
                .try_for_each(|warning| callback.call1(python, (warning.to_string(),)).map(drop)),
            Event::Epoch { record, .. } => callback
                .call1(python, (pythonize(python, record)?,))
                .map(drop),
            _ => python.check_signals(),
        };
        // An exception, such as that of Ctrl-C, lets the run save itself before it is raised.
        let observe = |event: Event| {
            if let Err(error) = Python::attach(|python| forward(python, event)) {
                stop.store(true, Ordering::Relaxed);
                raised = Some(error);
            }
        };
        request
            .run(&open(arguments.gpu, arguments.threads)?, &stop, observe)
            .map_err(raise)
    });
    let trained = raised.map_or(trained, Err)?;
    Ok(pythonize(python, &(trained.progress.epochs, trained.test))?)
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Engine, NishanError, render, train};
}
