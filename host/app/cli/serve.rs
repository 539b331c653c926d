//! `recap serve`.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use recap_core::text::{count, thousands};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::GlobalOptions;
use crate::config::{BUILTIN, Config, ConfigSource, PROXY_ROUTE};
use crate::engine::pipeline::{Event, Recap};
use crate::serve::server::{self, DEFAULT_ADDRESS, Settings, token};
use crate::storage::archive::Archive;

const DEFAULT_MAX_BODY: u64 = 32 << 20;
const TRIM_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    pub listen: String,
    /// Forward /proxy/NAME/ to this model service, and fold long conversations on the way (repeatable)
    #[arg(long, value_name = "NAME=URL", value_parser = crate::config::parse_proxy)]
    proxy: Vec<(String, url::Url)>,
    /// The largest request. By default 32mb, and for a conversation behind the proxy what --max-memory has room for
    #[arg(long, value_name = "SIZE",  value_parser = |text: &str| crate::config::parse_size(text))]
    max_body: Option<u64>,
    /// How many requests may be under way at once, not counting those to a proxy
    #[arg(long, value_name = "COUNT", default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    max_concurrent: u16,
    /// How many connections may be open at once. By default four times --max-concurrent, and 512 or more
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    max_connections: Option<u32>,
    /// The memory for all bodies, messages and running plugins together. By default 32 times --max-body, and 1gb or more
    #[arg(long, value_name = "SIZE", value_parser = memory)]
    max_memory: Option<u64>,
    /// How long the requests under way get to finish at a shutdown
    #[arg(long, value_name = "SECONDS", default_value_t = 25)]
    grace: u32,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    crate::os::return_large_buffers();
    let listener = server::bind(&args.listen)
        .with_context(|| format!("cannot listen on {}. Choose another host:port with --listen", args.listen))?;
    let address = listener.local_addr()?;
    let recap = Recap::watching(ConfigSource { proxies: args.proxy, listening: Some(address), ..options.source() })?;
    let max_body = args.max_body.unwrap_or(DEFAULT_MAX_BODY);
    let settings = Settings {
        token: token::find_or_make()?,
        max_body_bytes: max_body as usize,
        max_proxied_bytes: args.max_body.map_or(usize::MAX, |bytes| bytes as usize),
        max_concurrent: args.max_concurrent.into(),
        max_connections: args.max_connections.unwrap_or((4 * u32::from(args.max_concurrent)).max(512)) as usize,
        max_memory_bytes: args.max_memory.unwrap_or(max_body.saturating_mul(32).max(1 << 30)) as usize,
        grace: Duration::from_secs(args.grace.into()),
    };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    if !address.ip().is_loopback() {
        tracing::warn!(
            "{address} can be reached from other machines, without TLS. Put a proxy with TLS in front of it"
        );
    }
    let origin = if crate::os::env(token::VARIABLE).is_some() {
        token::VARIABLE.into()
    } else {
        token::path()?.display().to_string()
    };
    tracing::info!("listening on http://{address} with the token in {origin}");
    announce_proxies(&recap.setup().config, address);
    recap.subscribe(log_compaction);
    tokio::spawn(preload(recap.clone()));
    tokio::spawn(trim_archive(recap.clone()));

    let stop = CancellationToken::new();
    let mut signalled = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
    let second_signal = async {
        signalled().await;
        tracing::info!("finishing the requests under way; a second signal stops them");
        stop.cancel();
        signalled().await;
    };
    tokio::select! {
        served = server::serve(recap, listener, settings, stop.clone()) => Ok(served?),
        () = second_signal => anyhow::bail!("stopped with requests under way"),
    }
}

fn announce_proxies(config: &Config, address: SocketAddr) {
    for (name, _) in config.proxies.by_name.iter().filter(|(_, proxy)| proxy.is_ok()) {
        let Ok(proxy) = config.proxies.get(name).inspect_err(|problem| tracing::warn!("{problem}")) else { continue };
        tracing::info!("http://{address}{PROXY_ROUTE}{name} forwards to {}", proxy.url);
    }
}

/// Logs who summarized, because an agent does not show that.
fn log_compaction(event: &Event) {
    if let Event::AfterCompaction(report) = event {
        let (summarizer, messages) = (report.summarizer.as_deref().unwrap_or_default(), report.messages_summarized);
        let [before, after] = [report.tokens_before, report.tokens_after].map(thousands);
        tracing::info!("{summarizer} summarized {}: {before} tokens became {after}", count(messages, "message"));
    }
}

fn memory(text: &str) -> Result<u64, &'static str> {
    let bytes = crate::config::parse_size(text).ok().filter(|&bytes| bytes >= server::budget::MIN_BYTES);
    bytes.ok_or("expected a size of 128mb or more")
}

/// Expires text hourly, even when idle. A config with the archive off skips this, as it may not know the limits.
async fn trim_archive(recap: Recap) {
    loop {
        recap.tidy_archive(Archive::trim).await;
        tokio::time::sleep(TRIM_INTERVAL).await;
    }
}

/// Loads the configured providers and planners now, because a first compile can take longer than a caller waits.
async fn preload(recap: Recap) {
    let config = recap.setup().config.clone();
    let ids = config.scopes().flat_map(|scope| Vec::from_iter(config.scoped(&scope).selected().map(String::from)));
    for id in BTreeSet::from_iter(ids.filter(|id| id != BUILTIN)) {
        if let Err(failure) = recap.registry().get(&id, &config.plugins).await {
            tracing::warn!("the plugin \"{id}\" is not ready: {failure}");
        }
    }
}
