//! Downloads, from a stand-in for the hub.

use std::{
    fs, io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::Body,
    extract::Path,
    http::{HeaderMap, Method},
    response::Response,
    routing::get,
};
use futures::{StreamExt, stream};
use pae_llm::{ModelConfig, Preparation};
use serde_json::json;
use tempfile::TempDir;

use crate::{ask_for, call, server::serve, tiny};

const CUT: usize = 10_000;

/// How the hub sends the weights. It cuts the first download short, and then is down until `up` is set.
#[derive(Default)]
struct Hub {
    ignores_ranges: bool,
    up: AtomicBool,
    /// The first byte of each download.
    starts: Mutex<Vec<usize>>,
}

impl Hub {
    fn weights(&self, bytes: &[u8], headers: &HeaderMap) -> Response {
        let range =
            headers.get("range").filter(|_| !self.ignores_ranges).map(|range| range.to_str().unwrap());
        let start =
            range.map_or(0, |range| range.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap());
        let mut starts = self.starts.lock().unwrap();
        let (status, bytes) = match self.up.load(Ordering::SeqCst) {
            true => (if start > 0 { 206 } else { 200 }, &bytes[start..]),
            false if starts.is_empty() => (200, &bytes[..CUT]),
            false => return Response::builder().status(503).body(Body::empty()).unwrap(),
        };
        starts.push(start);
        // Sent with no length, so that HTTP itself sees nothing wrong with a short one.
        let body = Body::from_stream(stream::iter([bytes.to_vec()]).map(Ok::<_, io::Error>));
        Response::builder().status(status).body(body).unwrap()
    }
}

fn on_hub(spec: &str, folder: &TempDir, url: &str) -> ModelConfig {
    ModelConfig::new(spec).hub_url(url).cache_dir(folder.path().join("cache"))
}

async fn start(hub: &Arc<Hub>) -> (TempDir, ModelConfig) {
    let (folder, url) = serve_hub(hub).await;
    let config = on_hub("local:acme/tiny", &folder, &url);
    (folder, config)
}

async fn serve_hub(hub: &Arc<Hub>) -> (TempDir, String) {
    let folder = TempDir::new().unwrap();
    tiny::write(folder.path(), "llama");
    let (hub, root) = (Arc::clone(hub), folder.path().to_owned());
    let respond = async move |method: Method, Path(name): Path<String>, headers: HeaderMap| match fs::read(
        root.join(&name),
    ) {
        Ok(bytes) if method == Method::GET && name == "model.safetensors" => hub.weights(&bytes, &headers),
        Ok(bytes) => Response::new(bytes.into()),
        Err(_) => Response::builder().status(404).body(Body::empty()).unwrap(),
    };
    let url = serve(Router::new().route("/acme/tiny/resolve/main/{name}", get(respond))).await;
    (folder, url)
}

#[tokio::test]
async fn an_interrupted_download_is_resumed_and_never_taken_for_whole() {
    for (ignores_ranges, starts) in [(false, [0, CUT]), (true, [0, 0])] {
        let hub = Arc::new(Hub { ignores_ranges, ..Hub::default() });
        let (folder, config) = start(&hub).await;
        let weights = fs::metadata(folder.path().join("model.safetensors")).unwrap().len();
        assert!(config.download_size().await.unwrap().unwrap() > weights);

        assert!(config.prepare().await.unwrap_err().is_retryable());
        assert_eq!(config.download_size().await.unwrap(), Some(weights - CUT as u64));

        hub.up.store(true, Ordering::SeqCst);
        let reply =
            call(&config.connect().unwrap(), &ask_for("Go", json!({"type": "boolean"}))).await.unwrap();
        assert!(["true", "false"].contains(&reply.text.as_str()));
        assert_eq!(*hub.starts.lock().unwrap(), starts);
        assert_eq!(config.download_size().await.unwrap(), None);
    }
}

#[tokio::test]
async fn two_preparations_at_once_download_once() {
    let hub = Arc::new(Hub { up: true.into(), ..Hub::default() });
    let (_folder, config) = start(&hub).await;
    let total = config.download_size().await.unwrap().unwrap();
    let stages = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&stages);
    let config = config.on_progress(move |stage| record.lock().unwrap().push(stage));
    tokio::try_join!(config.prepare(), config.prepare()).unwrap();
    assert_eq!(*hub.starts.lock().unwrap(), [0]);
    let stages = stages.lock().unwrap();
    for stage in [
        Preparation::Waiting,
        Preparation::Downloading { done: 0, total },
        Preparation::Downloading { done: total, total },
        Preparation::Quantising { done: 11, total: 11 },
    ] {
        assert!(stages.contains(&stage), "{stage:?} is not in {stages:?}");
    }
}

#[tokio::test]
async fn a_model_that_cannot_run_is_refused_before_its_download() {
    let hub = Arc::new(Hub::default());
    let (folder, config) = start(&hub).await;
    tiny::write(folder.path(), "gemma");
    assert!(config.prepare().await.unwrap_err().to_string().contains("`gemma`"));
    assert!(hub.starts.lock().unwrap().is_empty());
}

#[tokio::test]
async fn sharded_weights_and_gguf_files_download_too() {
    let (folder, url) = serve_hub(&Arc::default()).await;
    let at = |name: &str| folder.path().join(name);
    fs::rename(at("model.safetensors"), at("shard-1.safetensors")).unwrap();
    let index = json!({"weight_map": {"model.norm.weight": "shard-1.safetensors"}});
    fs::write(at("model.safetensors.index.json"), index.to_string()).unwrap();
    on_hub("local:acme/tiny", &folder, &url).prepare().await.unwrap();

    let mut cached = fs::read_dir(at("cache/models")).unwrap().map(|entry| entry.unwrap().path());
    let gguf = cached.find(|path| path.extension().is_some_and(|kind| kind == "gguf")).unwrap();
    fs::rename(gguf, at("tiny.gguf")).unwrap();
    let model = on_hub("local:acme/tiny/tiny.gguf", &folder, &url).connect().unwrap();
    assert_eq!(call(&model, &ask_for("Go", json!({"const": 1}))).await.unwrap().text, "1");
}
