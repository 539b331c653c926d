//! Talking to a registry, with Docker's stored credentials and within limits of size and time.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use docker_credential::DockerCredential;
use futures_util::TryStreamExt;
use hyper_util::client::proxy::matcher::Matcher;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;
use recap_core::text::one_line;
use recap_sandbox::{Code, CodeKind, MAX_CODE_BYTES, Plugin};

use super::{Address, artifact};
use crate::os::{blocking, env};

const CONNECT_TIME: Duration = Duration::from_secs(15);
const TRANSFER_TIME: Duration = Duration::from_mins(10);
const QUERY_TIME: Duration = Duration::from_secs(30);
/// How far the process may grow during one exchange. It leaves room for the largest plugin.
const MAX_GROWTH_BYTES: usize = 2 * MAX_CODE_BYTES;
/// Nothing can listen on port 0, so a request that is sent through this proxy fails.
const NO_PLAIN_HTTP: &str = "http://127.0.0.1:0";
/// Enough for a repository with 100,000 tags.
const MAX_TAG_PAGES: usize = 100;

/// A connection to one registry.
pub struct Client {
    client: oci_client::Client,
    auth: RegistryAuth,
    host: String,
}

/// What an address names in the registry.
pub struct Published {
    /// The digest of its manifest.
    pub digest: String,
    /// The hash of the plugin's file.
    pub sha256: String,
    size: usize,
    kind: CodeKind,
}

impl Client {
    pub async fn new(address: &Address) -> anyhow::Result<Self> {
        let host = address.0.registry().to_owned();
        // The library would also exempt the hosts in NO_PROXY from the ban on plain HTTP, so that is applied here.
        let is_proxied =
            format!("https://{host}").parse().is_ok_and(|uri| Matcher::from_env().intercept(&uri).is_some());
        let proxy = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].into_iter().find_map(env);
        let (protocol, https_proxy, no_proxy) = match address.is_loopback() {
            true => (ClientProtocol::Http, None, Some("localhost,127.0.0.0/8,::1".into())),
            false => (ClientProtocol::Https, proxy.filter(|_| is_proxied), None),
        };
        // A registry names other addresses for tokens, uploads and blobs, and the library would follow any of them.
        let http_proxy = Some(NO_PLAIN_HTTP.into());
        let connect_timeout = Some(CONNECT_TIME);
        // Artifactory and Google's registry mishandle an upload in chunks, so a file goes whole, as oras sends it.
        let use_monolithic_push = true;
        let config = ClientConfig {
            protocol,
            http_proxy,
            https_proxy,
            no_proxy,
            connect_timeout,
            use_monolithic_push,
            ..Default::default()
        };
        // Docker keeps the login for its own registry under this name.
        let server = if host == "docker.io" { "https://index.docker.io/v1/".into() } else { host.clone() };
        // A public plugin needs no login, so the lack of one is an error only once the registry asks.
        let auth = match blocking(move || docker_credential::get_credential(&server)).await {
            Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Ok(DockerCredential::IdentityToken(_)) | Err(_) => RegistryAuth::Anonymous,
        };
        Ok(Self { client: config.try_into().map_err(|_| anyhow!("HTTPS_PROXY is no valid address"))?, auth, host })
    }

    /// Returns what a push to `address` would replace.
    pub async fn occupant(&self, address: &Address) -> anyhow::Result<Option<Published>> {
        // Some registries refuse to answer about a repository that does not exist yet. The push reports a real refusal.
        self.find(address, |error| is_not_found(error) || is_denied(error)).await
    }

    async fn find(
        &self,
        address: &Address,
        is_absent: fn(&OciDistributionError) -> bool,
    ) -> anyhow::Result<Option<Published>> {
        let (manifest, digest) =
            match bounded(QUERY_TIME, self.client.pull_image_manifest(&address.0, &self.auth)).await? {
                Err(error) if is_absent(&error) => return Ok(None),
                found => found.map_err(|error| self.explain(error))?,
            };
        let (layer, kind) = artifact::layer_of(&manifest)?;
        let size = usize::try_from(layer.size).ok().filter(|size| *size <= MAX_CODE_BYTES);
        let size = size.with_context(|| format!("it is over the limit of {} MiB", MAX_CODE_BYTES >> 20))?;
        let sha256 = layer.digest.strip_prefix("sha256:").and_then(crate::config::parse_sha256);
        Ok(Some(Published { digest, sha256: sha256.context("its layer has no sha256 digest")?, size, kind }))
    }

    pub async fn get(&self, address: &Address) -> anyhow::Result<Published> {
        self.find(address, is_not_found).await?.context("the registry has no such plugin or tag")
    }

    pub async fn download(&self, address: &Address, published: &Published) -> anyhow::Result<Code> {
        let (Published { sha256, size, kind, .. }, mut bytes) = (published, Vec::new());
        let downloading = async {
            let blob = self.client.pull_blob_stream(&address.0, format!("sha256:{sha256}").as_str()).await;
            let mut blob = blob.map_err(|error| match error {
                // The registry has just answered, so this is most likely the store that it redirects to.
                OciDistributionError::RequestError(cause) if cause.is_connect() => anyhow!(
                    "cannot reach the place where {} keeps the file. It is down, or has plain http://, which recap \
                     uses only on loopback",
                    self.host
                ),
                other => self.explain(other),
            })?;
            // The stream also fails at its end if the hash is wrong. The checks below say which it was.
            while let Ok(Ok(Some(chunk))) = tokio::time::timeout(QUERY_TIME, blob.try_next()).await {
                ensure!(bytes.len() + chunk.len() <= *size, "the download goes on past its stated {size} bytes");
                bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        bounded(TRANSFER_TIME, downloading).await??;
        ensure!(bytes.len() == *size, "the download ended after {} of its {size} bytes. Try again", bytes.len());
        let code = Code::new(*kind, bytes).await;
        ensure!(
            code.sha256() == sha256,
            "the registry's file was changed: its sha256 is {}, not {sha256}. Tell its publisher",
            code.sha256()
        );
        Ok(code)
    }

    pub async fn tags(&self, address: &Address) -> anyhow::Result<Vec<String>> {
        let listing = async {
            let mut tags: Vec<String> = Vec::new();
            for _ in 0..MAX_TAG_PAGES {
                let last = tags.last().cloned();
                let page = self.client.list_tags(&address.0, &self.auth, Some(1000), last.as_deref()).await?.tags;
                // A registry may send fewer than it is asked for, or all tags every time.
                if page.last().is_none_or(|tag| tags.contains(tag)) {
                    break;
                }
                tags.extend(page);
            }
            Ok(tags)
        };
        bounded(QUERY_TIME, listing).await?.map_err(|error| self.explain(error))
    }

    pub async fn push(&self, address: &Address, plugin: &Plugin, code: &Code) -> anyhow::Result<()> {
        let (layer, config, manifest) = artifact::pack(address.name(), plugin, code);
        let layers = [layer];
        let pushing = self.client.push(&address.0, &layers, config, &self.auth, Some(manifest));
        bounded(TRANSFER_TIME, pushing).await?.map(drop).map_err(|error| self.explain(error))
    }

    /// No message has a URL, since those of uploads and blobs can hold a signature.
    fn explain(&self, error: OciDistributionError) -> anyhow::Error {
        use OciDistributionError::*;
        let host = &self.host;
        let refusal = || match self.auth {
            RegistryAuth::Anonymous => {
                anyhow!(
                    "{host} refused access, and Docker has no password stored for it. Check the name, or run `docker login {host}`"
                )
            }
            _ => anyhow!(
                "{host} refused access with the stored login. Check the name, or run `docker login {host}` again"
            ),
        };
        match error {
            error if is_denied(&error) => refusal(),
            RegistryError { envelope, .. } => anyhow!("{host} answered: {}", one_line(&envelope.to_string(), 300)),
            ServerError { code, message, .. } => anyhow!("{host} answered {code}: {}", one_line(&message, 300)),
            DigestError(cause) => anyhow!("the registry's manifest was changed ({cause}). Tell its publisher"),
            RequestError(cause)
                if cause.url().is_some_and(|url| url.scheme() == "http" && !crate::os::is_loopback(url)) =>
            {
                anyhow!("{host} leads to an address with plain http://, which recap uses only on loopback")
            }
            RequestError(cause) => {
                anyhow!("cannot reach {host} ({}). Try again later", anyhow!(cause.without_url()).root_cause())
            }
            other => anyhow!("{host} did not answer as a registry does: {}", one_line(&other.to_string(), 300)),
        }
    }
}

fn has_code(error: &OciDistributionError, codes: &[OciErrorCode]) -> bool {
    matches!(error, OciDistributionError::RegistryError { envelope, .. } if envelope.errors.iter().any(|it| codes.contains(&it.code)))
}

fn is_denied(error: &OciDistributionError) -> bool {
    use OciDistributionError::*;
    has_code(error, &[OciErrorCode::Denied, OciErrorCode::Unauthorized])
        || matches!(error, UnauthorizedError { .. } | AuthenticationFailure(_) | ServerError { code: 401 | 403, .. })
}

fn is_not_found(error: &OciDistributionError) -> bool {
    has_code(error, &[OciErrorCode::ManifestUnknown, OciErrorCode::NameUnknown, OciErrorCode::NotFound])
        || matches!(error, OciDistributionError::ServerError { code: 404, .. })
}

/// Ends an exchange that takes too long or too much memory. The library reads every answer but a blob's whole.
async fn bounded<T>(time: Duration, exchange: impl Future<Output = T>) -> anyhow::Result<T> {
    let in_use = || memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
    let limit = in_use() + MAX_GROWTH_BYTES;
    let outgrown = async {
        while in_use() <= limit {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        outcome = tokio::time::timeout(time, exchange) => {
            outcome.map_err(|_| anyhow!("the registry did not finish its answer in {} s. Try again later", time.as_secs()))
        }
        () = outgrown => bail!("the registry's answer goes on past any size that it may have"),
    }
}
