//! Tagging over HTTP. Requests wait in a bounded queue, and one thread tags all that have arrived
//! as one batch.

mod answer;
mod connections;

use std::future::Future;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};

use self::answer::{MemoryBudget, Reservation};
use crate::corpus::Document;
use crate::html;
use crate::model::Model;
use crate::tag::{self, Options, Passage, Pipeline, Tagged};

/// Once a batch has this many tokens, later requests wait for the next.
const BATCH_TOKENS: usize = 1 << 15;
/// The most tokens × paths in an answer.
const MOST_LISTED: usize = 2_000_000;
/// An answer may be this many times the largest body, or the default one if that is larger.
const ANSWER_RATIO: usize = 128;
pub const DEFAULT_BODY_BYTES: usize = 1 << 20;
/// How long a client has to send its body, and how long a request waits for memory for its answer.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub body_bytes: usize,
    /// Requests that are being read, are waiting or are being tagged.
    pub queue: usize,
    /// How long a connection may go without a whole request head, or without taking any of its
    /// answer.
    pub idle: Duration,
}

impl Limits {
    fn answer_bytes(&self) -> usize {
        ANSWER_RATIO * self.body_bytes.max(DEFAULT_BODY_BYTES)
    }
}

struct Job {
    passages: Vec<Passage>,
    options: Options,
    reservation: Reservation,
    answer: oneshot::Sender<Result<(Vec<Tagged>, Reservation), HttpError>>,
}

/// Why the GPU can tag no more. Only a new process can use it again.
type Failure = Arc<OnceLock<String>>;

struct Shared {
    model: Model,
    limits: Limits,
    queue: Semaphore,
    memory: MemoryBudget,
    jobs: mpsc::UnboundedSender<Job>,
    failure: Failure,
}

#[derive(Clone)]
struct HttpError(StatusCode, String);

impl From<tag::Error> for HttpError {
    fn from(error: tag::Error) -> HttpError {
        let status = match error {
            tag::Error::Model(crate::model::Error::Device(_)) => StatusCode::INTERNAL_SERVER_ERROR,
            tag::Error::LargeId { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_REQUEST,
        };
        HttpError(status, error.to_string())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let retry =
            (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, retry, Json(json!({"error": self.1}))).into_response()
    }
}

/// Serves until `shutdown` is ready and the open requests are answered. `warn` hears what the
/// pipeline notices.
pub async fn serve(
    listener: tokio::net::TcpListener,
    pipeline: Pipeline,
    limits: Limits,
    shutdown: impl Future<Output = ()> + Send + 'static,
    warn: impl FnMut(String) + Send + 'static,
) -> io::Result<()> {
    let (jobs, waiting) = mpsc::unbounded_channel();
    // The largest answer leaves memory for usual ones beside it.
    let memory = MemoryBudget::new(limits.answer_bytes() * 3 / 2);
    let failure = Failure::default();
    let queue = Semaphore::new(limits.queue);
    let shared = Shared {
        model: pipeline.model().clone(),
        limits,
        queue,
        memory,
        jobs,
        failure: failure.clone(),
    };
    std::thread::spawn(move || work(pipeline, waiting, failure, warn));
    let routes = Router::new()
        .route("/", get(async || as_html(page("", ""))).post(tag_form))
        .route("/tag", post(tag_json))
        .route("/health", get(health))
        .fallback(async || {
            HttpError(
                StatusCode::NOT_FOUND,
                "the routes are POST /tag, GET /health and GET /".into(),
            )
        })
        .layer(DefaultBodyLimit::max(limits.body_bytes))
        .with_state(Arc::new(shared));
    connections::accept(listener, routes, limits.idle, shutdown).await;
    Ok(())
}

fn work(
    mut pipeline: Pipeline,
    mut waiting: mpsc::UnboundedReceiver<Job>,
    failure: Failure,
    mut warn: impl FnMut(String),
) {
    while let Some(first) = waiting.blocking_recv() {
        let mut passages = Vec::new();
        let mut options = Vec::new();
        let mut answers = Vec::new();
        let mut tokens = 0;
        let mut next = Some(first);
        while let Some(job) = next {
            if !job.answer.is_closed() {
                tokens += job
                    .passages
                    .iter()
                    .map(|passage| passage.sentence.len())
                    .sum::<usize>();
                answers.push((job.answer, job.reservation, job.passages.len()));
                passages.extend(job.passages);
                options.resize(passages.len(), job.options);
            }
            next = if tokens < BATCH_TOKENS {
                waiting.try_recv().ok()
            } else {
                None
            };
        }
        let mut results = pipeline
            .annotate(&mut passages, |number| options[number])
            .map(Vec::into_iter)
            .map_err(HttpError::from);
        // After a fatal error, every call to the driver fails.
        if results.is_err()
            && let Err(error) = pipeline.model().device().synchronize()
            && failure.set(error.to_string()).is_ok()
        {
            warn(format!("{error}; restart the server"));
        }
        for (answer, reservation, count) in answers {
            let own = results
                .as_mut()
                .map(|results| results.take(count).collect::<Vec<_>>())
                .map_err(|error| error.clone());
            let tagged = own.and_then(|own| own.into_iter().map(|result| Ok(result?)).collect());
            _ = answer.send(tagged.map(|tagged| (tagged, reservation)));
        }
        pipeline.warnings().into_iter().for_each(&mut warn);
    }
}

impl Shared {
    /// Takes a place in the queue, and only then reads the body.
    async fn admit<T: FromRequest<(), Rejection: IntoResponse + ToString>>(
        &self,
        request: Request,
    ) -> Result<(SemaphorePermit<'_>, T), HttpError> {
        let full = |_| {
            HttpError(
                StatusCode::SERVICE_UNAVAILABLE,
                format!(
                    "{} requests are waiting already; try again shortly",
                    self.limits.queue
                ),
            )
        };
        let permit = self.queue.try_acquire().map_err(full)?;
        let slow = |_| {
            HttpError(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not arrive within {} s", TIMEOUT.as_secs()),
            )
        };
        let body = tokio::time::timeout(TIMEOUT, T::from_request(request, &()))
            .await
            .map_err(slow)?;
        let refuse = |rejection: T::Rejection| match (
            rejection.to_string(),
            rejection.into_response().status(),
        ) {
            (_, status @ StatusCode::PAYLOAD_TOO_LARGE) => HttpError(
                status,
                format!(
                    "the body is over the limit of {} bytes; send it in parts",
                    self.limits.body_bytes
                ),
            ),
            (cause, status) => HttpError(status, cause),
        };
        Ok((permit, body.map_err(refuse)?))
    }

    /// The job that a request asks for, and the most bytes that its answer can have.
    fn prepare(
        &self,
        (document, options): (Document, Options),
    ) -> Result<(Vec<Passage>, Options, usize), HttpError> {
        options.check()?;
        let passages =
            Passage::of_document(&self.model, &document, options.splitting(), "the request")?;
        let too_large = |cause| Err(HttpError(StatusCode::PAYLOAD_TOO_LARGE, cause));
        if options.n_best
            * passages
                .iter()
                .map(|passage| passage.sentence.len())
                .sum::<usize>()
            > MOST_LISTED
        {
            return too_large(format!("tokens × n_best may be at most {MOST_LISTED}"));
        }
        let bytes = answer::most_bytes(&passages, options, self.model.tags());
        let limit = self.limits.answer_bytes();
        if bytes > limit {
            let advice = "send the text in parts, or with a shorter id";
            return too_large(format!(
                "the answer could have {bytes} bytes, and the limit is {limit}; {advice}"
            ));
        }
        Ok((passages, options, bytes))
    }

    /// Tags what `read` gives, once there is memory for the answer.
    async fn tag(
        &self,
        read: impl Fn() -> Result<(Document, Options), HttpError>,
    ) -> Result<(Vec<Tagged>, Reservation), HttpError> {
        let (mut passages, options, bytes) = self.prepare(read()?)?;
        let reservation = match self.memory.try_reserve(bytes) {
            Some(reservation) => reservation,
            None => {
                // Passages are many times the size of the body, so only that is kept while the
                // request waits.
                drop(passages);
                let busy = |_| {
                    HttpError(
                        StatusCode::SERVICE_UNAVAILABLE,
                        "the server is busy; try again shortly".into(),
                    )
                };
                let reservation = tokio::time::timeout(TIMEOUT, self.memory.reserve(bytes))
                    .await
                    .map_err(busy)?;
                passages = self.prepare(read()?)?.0;
                reservation
            }
        };
        let (answer, answered) = oneshot::channel();
        _ = self.jobs.send(Job {
            passages,
            options,
            reservation,
            answer,
        });
        answered.await.unwrap_or_else(|_| {
            Err(HttpError(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the tagger has stopped".into(),
            ))
        })
    }
}

async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, Json<Value>) {
    let mut body = json!({"status": "ok", "labels": shared.model.tags().kinds(), "device": shared.model.device().name()});
    if let Some(cause) = shared.failure.get() {
        body["status"] = "failed".into();
        body["error"] = cause.as_str().into();
    } else if shared.jobs.is_closed() {
        body["status"] = "stopped".into();
    }
    let status = if body["status"] == "ok" {
        StatusCode::OK
    } else {
        StatusCode::INTERNAL_SERVER_ERROR
    };
    (status, Json(body))
}

async fn tag_json(
    State(shared): State<Arc<Shared>>,
    request: Request,
) -> Result<Response, HttpError> {
    let (_permit, body): (_, Bytes) = shared.admit(request).await?;
    let unreadable = |error| {
        HttpError(
            StatusCode::BAD_REQUEST,
            format!("the body must be JSON such as {{\"text\": \"…\"}}: {error}"),
        )
    };
    let read = || {
        Ok((
            Document::from_json(&body).map_err(unreadable)?,
            serde_json::from_slice(&body).map_err(unreadable)?,
        ))
    };
    let (tagged, reservation) = shared.tag(read).await?;
    let json = serde_json::to_vec(&tagged).expect("sentences are plain data");
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        reservation.until_sent(json),
    )
        .into_response())
}

#[derive(Deserialize)]
struct Pasted {
    text: String,
}

async fn tag_form(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (text, tagged) = match shared.admit(request).await {
        Ok((_permit, Form(Pasted { text }))) => {
            let tagged = shared
                .tag(|| Ok((Document::text(&text), Options::default())))
                .await;
            (text, tagged)
        }
        Err(error) => (String::new(), Err(error)),
    };
    match tagged {
        Ok((tagged, reservation)) => {
            let results = html::fragment(&tagged, shared.model.tags().is_plain());
            as_html(reservation.until_sent(page(&text, &results).into_bytes()))
        }
        Err(HttpError(status, cause)) => {
            let alert = format!(
                "<p role=\"alert\">{}</p>\n",
                html_escape::encode_text(&cause)
            );
            (status, as_html(page(&text, &alert))).into_response()
        }
    }
}

fn page(text: &str, results: &str) -> String {
    let form = format!(
        "<h1>Nishan</h1>\n<form method=\"post\">\n<label for=\"text\">Text to tag</label>\n\
         <textarea id=\"text\" name=\"text\" rows=\"7\" dir=\"auto\" autofocus>\n{}</textarea>\n<button>Tag</button>\n</form>\n",
        html_escape::encode_text(text)
    );
    html::page_start("Nishan") + &form + results + html::PAGE_END
}

fn as_html(page: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, html::POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(page)).into_response()
}
