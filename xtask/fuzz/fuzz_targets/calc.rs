//! An expression of `calc`.
#![no_main]

use std::sync::LazyLock;

use pae_core::{Context, Tool};

static CALC: LazyLock<Tool> =
    LazyLock::new(|| pae_tools::builtins().into_iter().find(|tool| tool.spec().name == "calc").unwrap());

libfuzzer_sys::fuzz_target!(|expression: &str| {
    let params = serde_json::json!({"expression": expression, "values": pae_fuzz::data()});
    if let Ok(result) = pae_fuzz::block_on(CALC.call(params, Context::default())) {
        assert!(result.is_number() || result.is_boolean(), "{result}");
    }
});
