//! How long an OpenAPI document takes to become tools, beside the time that parsing it takes.
//!
//! `cargo bench -p pae-tools --features openapi --bench openapi -- FILE…`, with absolute paths.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use pae_tools::openapi::ApiConfig;
use serde::de::IgnoredAny;

const RUNS: usize = 5;

async fn fastest(mut work: impl AsyncFnMut()) -> Duration {
    let mut best = Duration::MAX;
    for _ in 0..RUNS {
        let started = Instant::now();
        work().await;
        best = best.min(started.elapsed());
    }
    best
}

/// Parses and keeps nothing, which is the least that any reader could do.
fn parse(file: &str) {
    let text = fs::read_to_string(file).expect("the file can be read");
    if serde_json::from_str::<IgnoredAny>(&text).is_err() {
        serde_saphyr::from_str::<IgnoredAny>(&text).expect("the file is JSON or YAML");
    }
}

#[tokio::main]
async fn main() {
    for file in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        let config = ApiConfig::new(&file, "http://127.0.0.1");
        let mut tools = Vec::new();
        let parsing = fastest(async || parse(&file)).await;
        let loading =
            fastest(async || tools = config.tools("api", Path::new(".")).await.expect("it loads")).await;
        println!("{file}: {} tools in {loading:.0?}; parsing alone takes {parsing:.0?}", tools.len());
    }
}
