//! `recap serve`.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use super::Options;
use crate::config::BUILTIN;
use crate::pipeline::Recap;
use crate::server::{self, DEFAULT_ADDRESS, Settings, token};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: String,
    /// The largest request
    #[arg(long, value_name = "SIZE", default_value = "32mb", value_parser = |text: &str| crate::config::parse_size(text))]
    max_body: u64,
    /// How many requests may be under way at once
    #[arg(long, value_name = "COUNT", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_concurrent: u16,
}

pub async fn run(args: Args, options: &Options) -> anyhow::Result<()> {
    let recap = Recap::watching(options.source())?;
    let settings = Settings {
        token: token::find_or_make()?,
        max_body_bytes: args.max_body as usize,
        max_concurrent: args.max_concurrent.into(),
    };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let listener = std::net::TcpListener::bind(&args.listen)
        .with_context(|| format!("cannot listen on {}. Choose another host:port with --listen", args.listen))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        tracing::warn!(
            "{address} can be reached from other machines, without TLS. Put a proxy with TLS in front of it"
        );
    }
    let origin = if crate::base::env(token::VARIABLE).is_some() {
        token::VARIABLE.into()
    } else {
        token::path()?.display().to_string()
    };
    tracing::info!("listening on http://{address} with the token in {origin}");
    tokio::spawn(preload(recap.clone()));

    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let mut signalled = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let second_signal = async {
        signalled().await;
        tracing::info!("finishing the requests under way; a second signal stops them");
        drop(stop);
        signalled().await;
    };
    tokio::select! {
        served = server::serve(recap, listener, settings, async { _ = stopped.await }) => Ok(served?),
        () = second_signal => anyhow::bail!("stopped with requests under way"),
    }
}

/// A first compile can take longer than a caller waits.
async fn preload(recap: Recap) {
    let config = recap.setup().config.clone();
    if let Some(id) = config.provider(None).filter(|id| *id != BUILTIN)
        && let Err(failure) = recap.registry().get(id, &config.plugins).await
    {
        tracing::warn!("the provider \"{id}\" is not ready: {failure}");
    }
}
