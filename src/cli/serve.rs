//! `engine serve`: tagging over HTTP.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anstream::eprintln;
use anyhow::Context;
use nishan::serve::{DEFAULT_BODY_BYTES, Limits, serve};
use tokio::sync::Notify;

use super::device::PipelineArgs;

/// Answers POST /tag with the objects of `tag --output jsonl`, and has a page to paste text into
#[derive(clap::Args)]
#[command(after_help = "Example:
  engine serve --model runs/first --port 8000
  curl -d '{\"text\": \"Amina lives in Karachi.\"}' http://127.0.0.1:8000/tag")]
pub struct Args {
    /// With 0, any free port
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// The address to listen on. The server asks for no password, so put a proxy before any but
    /// this machine's own
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: IpAddr,
    /// Larger bodies get status 413
    #[arg(long, value_name = "BYTES", default_value_t = DEFAULT_BODY_BYTES as u32, value_parser = clap::value_parser!(u32).range(1..=1 << 28))]
    max_body: u32,
    /// With this many requests open, more get status 503
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_queue: u16,
    /// A connection that sends no request, or takes none of its answer, for this long is closed
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    idle_timeout: u16,
    #[command(flatten)]
    pipeline: PipelineArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let pipeline = args.pipeline.open()?;
    let idle = Duration::from_secs(args.idle_timeout.into());
    let limits = Limits {
        body_bytes: args.max_body as usize,
        queue: args.max_queue.into(),
        idle,
    };
    let signalled = Arc::new(Notify::new());
    let signal = signalled.clone();
    super::interrupt::on_interrupt(move || signal.notify_one())?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let listener = tokio::net::TcpListener::bind((args.host, args.port)).await;
            let listener = listener
                .with_context(|| format!("cannot listen on port {} of {}", args.port, args.host))?;
            eprintln!("listening on http://{}", listener.local_addr()?);
            Ok(serve(
                listener,
                pipeline,
                limits,
                async move { signalled.notified().await },
                |warning| eprintln!("warning: {warning}"),
            )
            .await?)
        })
}
