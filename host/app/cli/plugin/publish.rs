//! `recap plugin publish`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::json;

use super::install::try_out;
use super::trial::{self, Loaded};
use crate::cli::GlobalOptions;
use crate::cli::terminal::{self, Spinner};
use crate::plugins::authoring::check_id;
use crate::plugins::oci::{Address, Client, version_of};

#[derive(clap::Args)]
pub struct Args {
    /// A component, a script or a project's folder
    path: PathBuf,
    /// Where it goes. Operators get NAME as its id
    #[arg(value_name = "oci://HOST/NAME:TAG")]
    address: String,
    /// Replace whatever the tag names, even a published version
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, options: &GlobalOptions) -> anyhow::Result<()> {
    let (address, config): (Address, _) = (args.address.parse()?, options.config()?);
    ensure!(!address.has_digest(), "the registry chooses the digest. Name only a tag");
    check_id(address.name())?;
    let Loaded { code, plugin, .. } = trial::load(&args.path, &config).await?;
    try_out(&plugin, &config).await.context("nothing was published")?;
    if address.version().is_some_and(|tagged| plugin.version().and_then(version_of) != Some(tagged)) {
        terminal::warning(&format!(
            "its own version is {}, which is not the tag",
            plugin.version().unwrap_or("missing")
        ));
    }
    let publishing = async {
        let (client, _spinner) = (Client::new(&address).await?, Spinner::start("uploading"));
        let occupant = if args.force { Ok(None) } else { client.occupant(&address).await };
        match occupant.context("cannot tell what it would replace")? {
            Some(same) if same.sha256 == code.sha256() => return Ok(same),
            Some(_) => ensure!(
                address.version().is_none(),
                "that version is already published with other content. Choose a new version, or pass --force"
            ),
            None => {}
        }
        client.push(&address, &plugin, &code).await?;
        client.get(&address).await
    };
    let digest = publishing.await.with_context(|| format!("cannot publish {address}"))?.digest;
    let text =
        format!("Published it with the digest {digest}. Others install it with:\n  recap plugin install {address}");
    options.print(&json!({ "reference": address.to_string(), "digest": digest, "sha256": code.sha256() }), &text)
}
