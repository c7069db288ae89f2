//! Getting a `local:` model ready, in sight of the user.

use std::{mem::discriminant, sync::Mutex};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use pae::{ModelConfig, Preparation};

use crate::{exit::Failure, output};

pub(super) async fn prepare(model: &ModelConfig, quiet: bool) -> Result<(), Failure> {
    if !model.spec().starts_with("local:") {
        return Ok(());
    }
    let cannot = |error| Failure::refused(format!("cannot get {} ready: {error}", model.spec()));
    // Said even under `--quiet`, since it costs the user's bandwidth and disk.
    if let Some(bytes) = model.download_size().await.map_err(cannot)? {
        output::note(format_args!("{} needs a download of {}, once", model.spec(), DecimalBytes(bytes)));
    }
    if quiet {
        return model.prepare().await.map_err(cannot);
    }
    let bar = ProgressBar::no_length();
    let (shown, stage) = (bar.clone(), Mutex::new(None));
    let on_progress = move |progress: Preparation| {
        let now = Some(discriminant(&progress));
        let is_new = stage.lock().is_ok_and(|mut stage| std::mem::replace(&mut *stage, now) != now);
        show(&shown, progress, is_new);
    };
    let prepared = model.clone().on_progress(on_progress).prepare().await;
    bar.finish_and_clear();
    prepared.map_err(cannot)
}

fn show(bar: &ProgressBar, progress: Preparation, is_new_stage: bool) {
    let (stage, template, done, total) = match progress {
        Preparation::Downloading { done, total } => {
            ("downloading", "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left", done, total)
        }
        Preparation::Quantising { done, total } => ("quantising", "{msg} {wide_bar} {percent}%", done, total),
        Preparation::Waiting => ("waiting for another process that is preparing the model", "{msg}", 0, 0),
        _ => return,
    };
    if is_new_stage {
        if bar.is_hidden() {
            output::note(stage);
        }
        bar.set_style(
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
        );
        bar.set_message(stage);
        bar.reset();
    }
    bar.set_length(total);
    bar.set_position(done);
}
