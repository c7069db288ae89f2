//! Text with references, as a parameter.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    pae_fuzz::run_after_data(serde_json::json!({"params": {"value": text}}));
});
