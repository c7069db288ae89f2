//! An OpenAPI document in JSON or YAML, read from a file into tools. No tool is called.
#![no_main]

use pae_tools::openapi::ApiConfig;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("document"), bytes).unwrap();
    let api = ApiConfig::new("document", "http://127.0.0.1:9");
    if let Ok(tools) = pae_fuzz::block_on(api.tools("api", folder.path())) {
        pae_core::Catalog::new(tools.iter().map(|tool| tool.spec().clone())).expect("the names are unique");
    }
});
