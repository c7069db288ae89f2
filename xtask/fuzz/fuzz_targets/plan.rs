//! A plan file, read, written back, checked and run.
#![no_main]

use pae_core::PlanDraft;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(plan) = PlanDraft::from_bytes(bytes) else { return };
    let stored = serde_json::to_string(&plan).unwrap();
    let read: PlanDraft = serde_json::from_str(&stored).expect("a plan that was stored can be read");
    if pae_fuzz::ENGINE.check(plan.clone()).is_ok() {
        assert_eq!(read, plan);
    }
    plan.input_schema();
    pae_fuzz::run(plan);
});
