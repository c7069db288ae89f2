//! Downloads a model's files from a Hugging Face hub.

use std::{
    collections::BTreeSet,
    io::SeekFrom,
    path::{Path, PathBuf},
    time::Duration,
};

use pae_core::{ModelError, ModelErrorKind};
use reqwest::{
    Client, Method, Response, StatusCode, Url,
    header::{CONTENT_LENGTH, ETAG, RANGE},
};
use serde_json::Value;
use tokio::{
    fs,
    io::{AsyncSeekExt, AsyncWriteExt},
};

use super::{invalid, quantise, source::cannot_write};
use crate::{ModelConfig, Preparation, digest, http};

const READ_TIMEOUT: Duration = Duration::from_secs(60);
const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

pub(super) struct Repository<'a> {
    name: &'a str,
    hub: Url,
    client: Client,
    config: &'a ModelConfig,
}

/// The files that a model needs.
pub(super) struct Download(Vec<RemoteFile>);

struct RemoteFile {
    name: String,
    bytes: u64,
    whole: PathBuf,
    /// Named after the file's version, so that pieces of two versions are never joined.
    part: PathBuf,
}

impl Download {
    pub(super) fn missing_bytes(&self) -> u64 {
        self.0.iter().map(|file| file.bytes - file.bytes_on_disk()).sum()
    }
}

impl RemoteFile {
    fn is_whole(&self) -> bool {
        self.whole.metadata().is_ok_and(|whole| whole.len() == self.bytes)
    }

    fn bytes_on_disk(&self) -> u64 {
        let in_part = self.part.metadata().map(|part| part.len()).ok().filter(|&bytes| bytes <= self.bytes);
        if self.is_whole() { self.bytes } else { in_part.unwrap_or(0) }
    }
}

impl<'a> Repository<'a> {
    pub(super) fn open(name: &'a str, config: &'a ModelConfig) -> Result<Self, ModelError> {
        let hub = config.hub_url.clone().or_else(|| http::env("HF_ENDPOINT"));
        let hub = http::parse_base_url(hub.as_deref().unwrap_or("https://huggingface.co"))
            .map_err(|error| invalid(format!("HF_ENDPOINT: {error}")))?;
        let client = http::client(&hub, |builder| builder.read_timeout(READ_TIMEOUT))?;
        Ok(Self { name, hub, client, config })
    }

    /// Finds the sizes of the files that belong in `folder`: `gguf`, or else the safetensors and their kin.
    pub(super) async fn list(&self, gguf: Option<&str>, folder: &Path) -> Result<Download, ModelError> {
        let needed = async |name: &str| self.describe(name, folder).await?.ok_or_else(|| self.lacks(name));
        if let Some(gguf) = gguf {
            return Ok(Download(vec![needed(gguf).await?]));
        }
        // Better refused now than after gigabytes.
        quantise::Shape::parse(&self.json("config.json").await?).map_err(invalid)?;
        let mut files = Vec::new();
        for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
            files.push(needed(name).await?);
        }
        files.extend(self.describe("chat_template.jinja", folder).await?);
        if let Some(weights) = self.describe(WEIGHTS, folder).await? {
            files.push(weights);
            return Ok(Download(files));
        }
        let index = self.json(WEIGHTS_INDEX).await?;
        let shards = index["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        for shard in shards.filter_map(Value::as_str).collect::<BTreeSet<_>>() {
            if shard.contains(['/', '\\', ':']) || !shard.ends_with(".safetensors") {
                return Err(invalid(format!("{WEIGHTS_INDEX} names `{shard}`, which is no file of weights")));
            }
            files.push(needed(shard).await?);
        }
        Ok(Download(files))
    }

    pub(super) async fn fetch(&self, download: &Download) -> Result<(), ModelError> {
        let total = download.0.iter().map(|file| file.bytes).sum();
        let report = |done| (self.config.on_progress)(Preparation::Downloading { done, total });
        report(total - download.missing_bytes());
        for file in download.0.iter().filter(|file| !file.is_whole()) {
            let elsewhere = total - download.missing_bytes() - file.bytes_on_disk();
            // A connection that breaks is opened again, for as long as each one gets further.
            loop {
                let before = file.bytes_on_disk();
                match self.resume(file, |bytes| report(elsewhere + bytes)).await {
                    Err(error) if error.is_retryable() && file.bytes_on_disk() > before => {}
                    outcome => break outcome?,
                }
            }
        }
        Ok(())
    }

    async fn resume(&self, file: &RemoteFile, report: impl Fn(u64)) -> Result<(), ModelError> {
        let on_disk = cannot_write(&file.part);
        fs::create_dir_all(file.part.parent().unwrap_or(&file.part)).await.map_err(&on_disk)?;
        let mut written = file.bytes_on_disk();
        let mut part = fs::OpenOptions::new();
        let mut part =
            part.create(true).truncate(false).write(true).open(&file.part).await.map_err(&on_disk)?;
        let mut broken = None;
        if written < file.bytes {
            let response = self.request(Method::GET, &file.name, written).await?;
            let mut response = response.ok_or_else(|| self.lacks(&file.name))?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                written = 0;
            }
            part.set_len(written).await.map_err(&on_disk)?;
            part.seek(SeekFrom::Start(written)).await.map_err(&on_disk)?;
            while written <= file.bytes {
                let chunk =
                    response.chunk().await.map_err(|error| broken = Some(http::lost(&self.hub, error)));
                let Ok(Some(chunk)) = chunk else { break };
                part.write_all(&chunk).await.map_err(&on_disk)?;
                written += chunk.len() as u64;
                report(written.min(file.bytes));
            }
        }
        part.flush().await.map_err(&on_disk)?;
        part.sync_all().await.map_err(&on_disk)?;
        drop(part);
        if written != file.bytes {
            let message = format!("the hub sent {written} bytes of {}, which has {}", file.name, file.bytes);
            return Err(broken.unwrap_or_else(|| ModelError::new(ModelErrorKind::Transient, message)));
        }
        fs::rename(&file.part, &file.whole).await.map_err(on_disk)
    }

    async fn describe(&self, name: &str, folder: &Path) -> Result<Option<RemoteFile>, ModelError> {
        let Some(response) = self.request(Method::HEAD, name, 0).await? else { return Ok(None) };
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let bytes = header(CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let bytes = bytes.ok_or_else(|| invalid(format!("the hub does not state the size of {name}")))?;
        let version = digest(&format!("{bytes} {}", header(ETAG).unwrap_or_default()));
        let (whole, part) = (folder.join(name), folder.join(format!("{name}.{version}.part")));
        Ok(Some(RemoteFile { name: name.to_owned(), bytes, whole, part }))
    }

    async fn json(&self, name: &str) -> Result<Value, ModelError> {
        let response = self.request(Method::GET, name, 0).await?.ok_or_else(|| self.lacks(name))?;
        let bytes = response.bytes().await.map_err(|error| http::lost(&self.hub, error))?;
        serde_json::from_slice(&bytes)
            .map_err(|error| invalid(format!("the hub's {name} is not JSON: {error}")))
    }

    /// The file from byte `from` on, or `None` if there is no such file.
    async fn request(&self, method: Method, name: &str, from: u64) -> Result<Option<Response>, ModelError> {
        let mut url = self.hub.clone();
        url.set_path(&format!("{}/{}/resolve/main/{name}", self.hub.path().trim_end_matches('/'), self.name));
        let mut request = self.client.request(method, url);
        // reqwest leaves the token out when it is redirected to the hub's storage.
        if let Some(token) = http::env("HF_TOKEN") {
            request = request.bearer_auth(token);
        }
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        let response = request.send().await.map_err(|error| http::lost(&self.hub, error))?;
        let (kind, advice) = match response.status().as_u16() {
            200..300 => return Ok(Some(response)),
            404 => return Ok(None),
            401 | 403 => (ModelErrorKind::Auth, "check the name; a gated or private model needs HF_TOKEN"),
            408 | 429 | 500.. => (ModelErrorKind::Transient, "try again later"),
            _ => (ModelErrorKind::Invalid, "check HF_ENDPOINT"),
        };
        let status = response.status();
        Err(ModelError::new(kind, format!("the hub answered {status} for {name} of {}: {advice}", self.name)))
    }

    fn lacks(&self, name: &str) -> ModelError {
        invalid(format!(
            "`{}` is no folder here, and the hub has no {name} under that name; \
             a GGUF file on the hub is named as OWNER/REPOSITORY/FILE.gguf",
            self.name
        ))
    }
}
