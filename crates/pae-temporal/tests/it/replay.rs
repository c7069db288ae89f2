//! Runs that are under way when workers are upgraded must carry on. So a recorded history is never rewritten: a rule
//! that would break one is chosen by the run's format version, and a change to the workflow goes behind a patch.

use std::{fs, io::Read};

use flate2::read::GzDecoder;

/// See [`record`](crate::record) for what each history holds.
pub(crate) const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/histories/v0.1");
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

/// A history that has ended also shows that this release carries on as the first did from every point in it.
#[tokio::test]
async fn every_kind_of_run_replays_open_and_ended() {
    let (mut count, mut broken) = (0, Vec::new());
    for file in fs::read_dir(FOLDER).unwrap().map(Result::unwrap) {
        let mut history = Vec::new();
        GzDecoder::new(fs::File::open(file.path()).unwrap()).read_to_end(&mut history).unwrap();
        if let Err(error) = pae_temporal::replay(&history).await {
            broken.push(format!("{}: {error}", file.file_name().display()));
        }
        count += 1;
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert_eq!(count, 20);
}
