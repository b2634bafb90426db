//! Accepting connections, and closing those on which nothing happens. `axum::serve` would keep them
//! for ever.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;

/// How long open requests have at shutdown.
const GRACE: Duration = Duration::from_secs(60);

/// Serves `routes` until `shutdown` is ready and the open requests are answered.
pub async fn accept(
    mut listener: TcpListener,
    routes: Router,
    idle: Duration,
    shutdown: impl Future<Output = ()>,
) {
    let mut builder = http1::Builder::new();
    // The clock for a request's head also runs between the requests of one connection.
    builder.timer(TokioTimer::new()).header_read_timeout(idle);
    let open = GracefulShutdown::new();
    let mut shutdown = pin!(shutdown);
    loop {
        // This `accept` outlasts errors, such as a lack of descriptors.
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            () = &mut shutdown => break,
        };
        _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(idle));
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(open.watch(builder.serve_connection(TokioIo::new(Box::pin(stream)), service)));
    }
    drop(listener);
    _ = tokio::time::timeout(GRACE, open.shutdown()).await;
}
