//! Runs that are under way when workers are upgraded must carry on. So the recorded history is never rewritten: a
//! change that breaks it belongs behind one of the SDK's patches.

const RECORDED: &str = include_str!("../histories/v0.1.json");

#[tokio::test]
async fn a_history_of_the_first_release_replays() {
    pae_temporal::replay(RECORDED.as_bytes()).await.unwrap();
}

#[tokio::test]
async fn a_history_that_went_another_way_does_not() {
    let other = RECORDED.replace("pae.perform", "pae.other");
    let error = pae_temporal::replay(other.as_bytes()).await.unwrap_err().to_string();
    assert!(error.contains("pae.other"), "{error}");
}
