//! Recordings of runs, and running them again with no tool and no model.
//!
//! A replay has a driver of its own. It supplies results in the recorded order and skips every wait, so it takes the
//! same course each time, however parallel the run was.

mod checks;
mod difference;
mod player;
mod recording;
mod script;
mod task;

use pae_core::{Report, RunId, run::Record};

use self::player::Player;
pub use self::{difference::Difference, recording::Recording};
use crate::{Engine, Error};

/// A recording, and how to replay it. A plain [`Recording`] converts into it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Replay {
    recording: Recording,
    models: Models,
}

/// What answers a replay's model calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Models {
    /// The recording, if the prompt is the recorded one.
    Recorded,
    /// The recording, whatever the prompt.
    AnyPrompt,
    /// The engine's.
    Live,
}

impl Replay {
    /// Every call must be as recorded, prompts included.
    pub fn new(recording: Recording) -> Self {
        Self { recording, models: Models::Recorded }
    }

    /// Gives the recorded replies whatever the prompts are, as after an upgrade that has reworded them.
    pub fn ignore_prompts(self) -> Self {
        Self { models: Models::AnyPrompt, ..self }
    }

    /// Calls the engine's models, and replays only the tools and people. The model may leave out and reorder reads,
    /// but must make every recorded write and reach the same status.
    pub fn live_model(self) -> Self {
        Self { models: Models::Live, ..self }
    }
}

impl From<Recording> for Replay {
    fn from(recording: Recording) -> Self {
        Self::new(recording)
    }
}

impl Engine {
    /// The recording of a run that has ended or is waiting. The engine must have the tools and planners of that run,
    /// though no tool and no model is called.
    pub async fn recording(&self, run: impl Into<RunId>) -> Result<Recording, Error> {
        self.recording_from(&self.shared.journal.read(&self.key(&run.into())).await?).await
    }

    /// Like [`recording`](Self::recording), for a run that is kept elsewhere: see [`Runs::records`](crate::Runs::records).
    pub async fn recording_from(&self, records: &[Record]) -> Result<Recording, Error> {
        let mut recording = Recording::of(records, self.services())?;
        // Playing it once proves that it replays. It also gives the prompts as a replay writes them, without the
        // engine's memory of other runs, and whether or not the journal kept any.
        match Player::play(self, &recording, Models::AnyPrompt).await {
            Ok(played) => recording.set_prompts(played.prompts),
            Err(difference) => {
                return Err(Error::Unsupported(format!(
                    "run `{}` cannot be recorded, as it does not replay with today's tools and settings: {difference}",
                    recording.job.id
                )));
            }
        }
        Ok(recording)
    }

    /// Runs a recording again with this engine's planners and prompts, and gives the report or the first difference.
    /// None of the engine's tools is called, and nothing is stored.
    pub async fn replay(&self, replay: impl Into<Replay>) -> Result<Report, Difference> {
        let Replay { recording, models } = replay.into();
        Ok(Player::play(self, &recording, models).await?.report)
    }
}
