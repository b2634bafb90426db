//! Tagging over HTTP. Requests wait in a bounded queue, and one thread tags all that have arrived as one batch.

use std::future::Future;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};

use crate::corpus::Place;
use crate::html;
use crate::model::Model;
use crate::tag::{self, Document, Options, Passage, Pipeline, Tagged};

/// Once a batch has this many tokens, later requests wait for the next.
const BATCH_TOKENS: usize = 1 << 15;
/// The most tokens × paths in an answer.
const MOST_LISTED: usize = 2_000_000;
/// How long a client has to send its body, and how long open requests have at shutdown.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub body_bytes: usize,
    /// Requests that are being read, are waiting or are being tagged.
    pub queue: usize,
}

struct Job {
    passages: Vec<Passage>,
    options: Options,
    answer: oneshot::Sender<Result<Vec<Tagged>, Refusal>>,
}

struct Shared {
    model: Model,
    limits: Limits,
    places: Semaphore,
    jobs: mpsc::UnboundedSender<Job>,
}

#[derive(Clone)]
struct Refusal(StatusCode, String);

impl From<tag::Error> for Refusal {
    fn from(error: tag::Error) -> Refusal {
        let is_ours = matches!(error, tag::Error::Model(crate::model::Error::Device(_)));
        Refusal(if is_ours { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::BAD_REQUEST }, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let retry = (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, retry, Json(json!({"error": self.1}))).into_response()
    }
}

/// Serves until `shutdown` is ready and the open requests are answered. `warn` hears what the pipeline notices.
pub async fn serve(
    listener: tokio::net::TcpListener,
    pipeline: Pipeline,
    limits: Limits,
    shutdown: impl Future<Output = ()> + Send + 'static,
    warn: impl FnMut(String) + Send + 'static,
) -> io::Result<()> {
    let (jobs, waiting) = mpsc::unbounded_channel();
    let shared = Shared { model: pipeline.model().clone(), limits, places: Semaphore::new(limits.queue), jobs };
    std::thread::spawn(move || work(pipeline, waiting, warn));
    let routes = Router::new()
        .route("/", get(async || page("", String::new())).post(tag_form))
        .route("/tag", post(tag_json))
        .route("/health", get(health))
        .fallback(async || Refusal(StatusCode::NOT_FOUND, "the routes are POST /tag, GET /health and GET /".into()))
        .layer(DefaultBodyLimit::max(limits.body_bytes))
        .with_state(Arc::new(shared));
    let (stopping, is_stopping) = oneshot::channel();
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
    let server = axum::serve(listener, routes).with_graceful_shutdown(async {
        shutdown.await;
        _ = stopping.send(());
    });
    tokio::select! {
        outcome = server => outcome,
        () = async { _ = is_stopping.await; tokio::time::sleep(2 * PATIENCE).await } => Ok(()),
    }
}

fn work(mut pipeline: Pipeline, mut waiting: mpsc::UnboundedReceiver<Job>, mut warn: impl FnMut(String)) {
    while let Some(first) = waiting.blocking_recv() {
        let (mut passages, mut options, mut answers, mut tokens) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some(job) = next {
            if !job.answer.is_closed() {
                tokens += job.passages.iter().map(|passage| passage.sentence.len()).sum::<usize>();
                answers.push((job.answer, job.passages.len()));
                passages.extend(job.passages);
                options.resize(passages.len(), job.options);
            }
            next = if tokens < BATCH_TOKENS { waiting.try_recv().ok() } else { None };
        }
        let mut results =
            pipeline.annotate(&mut passages, |number| options[number]).map(Vec::into_iter).map_err(Refusal::from);
        for (answer, count) in answers {
            let own = results
                .as_mut()
                .map(|results| results.take(count).collect::<Vec<_>>())
                .map_err(|refusal| refusal.clone());
            _ = answer.send(own.and_then(|own| own.into_iter().map(|result| Ok(result?)).collect()));
        }
        pipeline.warnings().into_iter().for_each(&mut warn);
    }
}

impl Shared {
    /// Takes a place in the queue, and only then reads the body.
    async fn admit<T: FromRequest<(), Rejection: IntoResponse + ToString>>(
        &self,
        request: Request,
    ) -> Result<(SemaphorePermit<'_>, T), Refusal> {
        let full = |_| {
            Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{} requests are waiting already; try again shortly", self.limits.queue),
            )
        };
        let place = self.places.try_acquire().map_err(full)?;
        let slow = |_| {
            Refusal(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {} s", PATIENCE.as_secs()))
        };
        let body = tokio::time::timeout(PATIENCE, T::from_request(request, &())).await.map_err(slow)?;
        let refuse = |rejection: T::Rejection| match (rejection.to_string(), rejection.into_response().status()) {
            (_, status @ StatusCode::PAYLOAD_TOO_LARGE) => Refusal(
                status,
                format!("the body is over the limit of {} bytes; send it in parts", self.limits.body_bytes),
            ),
            (cause, status) => Refusal(status, cause),
        };
        Ok((place, body.map_err(refuse)?))
    }

    async fn tag(&self, document: Document, options: Options) -> Result<Vec<Tagged>, Refusal> {
        options.check()?;
        let passages =
            document.passages(&self.model, options.splitting(), &Place { file: "the request".into(), line: 0 })?;
        if options.n_best * passages.iter().map(|passage| passage.sentence.len()).sum::<usize>() > MOST_LISTED {
            return Err(Refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("tokens × n_best may be at most {MOST_LISTED}"),
            ));
        }
        let (answer, answered) = oneshot::channel();
        _ = self.jobs.send(Job { passages, options, answer });
        answered
            .await
            .unwrap_or_else(|_| Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, "the tagger has stopped".into())))
    }
}

async fn health(State(shared): State<Arc<Shared>>) -> (StatusCode, Json<Value>) {
    let (status, word) =
        if shared.jobs.is_closed() { (StatusCode::INTERNAL_SERVER_ERROR, "stopped") } else { (StatusCode::OK, "ok") };
    (
        status,
        Json(json!({"status": word, "labels": shared.model.tags().kinds(), "device": shared.model.device().name()})),
    )
}

async fn tag_json(State(shared): State<Arc<Shared>>, request: Request) -> Result<Json<Vec<Tagged>>, Refusal> {
    let (_place, body): (_, Bytes) = shared.admit(request).await?;
    let unreadable =
        |error| Refusal(StatusCode::BAD_REQUEST, format!("the body must be JSON such as {{\"text\": \"…\"}}: {error}"));
    let object = Value::Object(serde_json::from_slice::<Map<_, _>>(&body).map_err(unreadable)?);
    let (document, options) =
        (Document::deserialize(&object).map_err(unreadable)?, Options::deserialize(object).map_err(unreadable)?);
    shared.tag(document, options).await.map(Json)
}

#[derive(Deserialize)]
struct Pasted {
    text: String,
}

async fn tag_form(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (text, tagged) = match shared.admit(request).await {
        Ok((_place, Form(Pasted { text }))) => {
            (text.clone(), shared.tag(Document::text(text), Options::default()).await)
        }
        Err(refusal) => (String::new(), Err(refusal)),
    };
    match tagged {
        Ok(tagged) => page(&text, html::fragment(&tagged, shared.model.tags().is_plain())),
        Err(Refusal(status, cause)) => {
            (status, page(&text, format!("<p role=\"alert\">{}</p>\n", html_escape::encode_text(&cause))))
                .into_response()
        }
    }
}

fn page(text: &str, results: String) -> Response {
    let form = format!(
        "<h1>Nishan</h1>\n<form method=\"post\">\n<label for=\"text\">Text to tag</label>\n\
         <textarea id=\"text\" name=\"text\" rows=\"7\" dir=\"auto\" autofocus>\n{}</textarea>\n<button>Tag</button>\n</form>\n",
        html_escape::encode_text(text)
    );
    let headers = [(header::CONTENT_SECURITY_POLICY, html::POLICY), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (headers, Html(html::page_start("Nishan") + &form + &results + html::PAGE_END)).into_response()
}
