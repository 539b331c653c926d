//! `recap mcp`.

use futures_util::FutureExt;

use super::GlobalOptions;
use super::remote_recall::{RemoteRecall, ServerFlag};
use crate::config::Config;
use crate::os::blocking;
use crate::serve::mcp::{self, Recall};
use crate::storage::archive::{Archive, Owners};

pub async fn run(server: ServerFlag, options: &GlobalOptions) -> anyhow::Result<()> {
    let source = options.source();
    let recall: Recall = match RemoteRecall::new(server)? {
        Some(remote) => Box::new(move |question| remote.clone().ask(question).map(|answer| Ok(answer?.text)).boxed()),
        None => Box::new(move |question| {
            let source = source.clone();
            // The config is read for each call, because an agent keeps this process for days.
            let archive = move || Archive::if_enabled(&Config::load(&source, &mut Vec::new())?.archive);
            blocking(move || Ok(archive()?.recall(&question, Owners::All)?.text)).boxed()
        }),
    };
    Ok(mcp::serve(recall).await?)
}
