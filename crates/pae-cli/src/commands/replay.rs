//! `show --recording` and `replay`.

use std::path::Path;

use pae::{Record, Recording, Replay, Report, Settings};
use pae_config::Config;
use serde_json::json;

use super::{run, stored::confirm};
use crate::{
    args::{Common, ModelArgs, ReplayArgs},
    exit::{Exit, Failure, Outcome},
    files, output,
    setup::{ModelUse, Notes, Setup},
    text,
};

const MAX_RECORDING_BYTES: usize = 256 << 20;

/// The tools are started for their specs, which the journal does not hold.
pub(super) async fn record(
    common: &Common,
    path: &Path,
    records: &[Record],
    settings: &Settings,
    report: &Report,
) -> Outcome {
    let (mut setup, _) = run::setup_of_run(common, &ModelArgs::default(), settings)?;
    match setup.model_use {
        ModelUse::Required => setup.model_use = ModelUse::Listed,
        _ => setup.want_only(run::tools_of(report)),
    }
    let recording = setup.build().await?.recording_from(records).await?;
    let text = serde_json::to_string_pretty(&recording).map_err(Failure::refused)? + "\n";
    if files::is_standard_stream(path) {
        return output::write(&[&text::for_terminal(&text)]).map(|()| Exit::Done);
    }
    files::write(path, &text)?;
    let message = format!("Recorded. To replay it:\n    pae replay {}", path.display());
    confirm(common, &json!({"run_id": report.run_id, "recording": path.to_string_lossy()}), &message)
}

pub(super) async fn replay(common: &Common, args: ReplayArgs) -> Outcome {
    let text = files::read_text(&args.file, MAX_RECORDING_BYTES).map_err(Failure::refused)?;
    let recording: Recording =
        text.parse().map_err(|error| Failure::refused(format!("{}: {error}", files::name(&args.file))))?;
    // Only the flag makes the model live: `PAE_MODEL` and the configuration must not turn a test into paid calls.
    let is_live = args.model.is_some();
    let flags = ModelArgs { model: args.model, base_url: args.base_url };
    let mut setup =
        Setup::new(common, Config::load(common.config.as_deref())?, &Notes::default().choose(&flags)?);
    setup.model_use = if is_live { ModelUse::Required } else { ModelUse::Unused };
    let agent = setup.builder_without_tools()?.for_replay(&recording).build().map_err(Failure::refused)?;
    setup.prepare_models().await?;

    let replay = match Replay::new(recording) {
        replay if is_live => replay.live_model(),
        replay if args.ignore_prompts => replay.ignore_prompts(),
        replay => replay,
    };
    match agent.replay(replay).await {
        Ok(report) => {
            if !common.quiet {
                let steps = text::count(report.steps.len(), "step");
                output::note(format_args!("no difference: the replay is {}, with {steps}", report.status));
            }
            match common.json {
                true => output::json(&json!({"difference": null, "report": report}))?,
                false if report.answer.is_null() => {}
                false => output::text(&report.answer())?,
            }
            Ok(Exit::Done)
        }
        Err(difference) => {
            output::note(format_args!("difference: {difference}"));
            if common.json {
                output::json(&json!({"difference": difference, "report": null}))?;
            }
            Ok(Exit::Failed)
        }
    }
}
