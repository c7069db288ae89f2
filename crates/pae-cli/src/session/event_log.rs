//! `--events`: a run's events as JSON lines.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use pae::Event;

use crate::{exit::Failure, files, output};

pub(super) struct EventLog {
    target: Target,
    unwritten: String,
}

enum Target {
    StandardError,
    File(File, PathBuf),
    Broken,
}

impl EventLog {
    /// A file keeps what it holds, which a resume adds to and a refused run does not lose.
    pub(super) fn open(path: Option<&Path>) -> Result<Self, Failure> {
        let target = match path {
            None => Target::StandardError,
            Some(path) if files::is_standard_stream(path) => {
                return Err(Failure::refused(
                    "standard output is for the answer: give --events a file, or no value for standard error",
                ));
            }
            Some(path) => {
                let file = File::options().create(true).append(true).open(path);
                Target::File(file.map_err(|error| files::cannot_write(path, error))?, path.into())
            }
        };
        Ok(Self { target, unwritten: String::new() })
    }

    pub(super) fn start_over(&mut self) {
        if let Target::File(file, _) = &self.target {
            // A pipe has nothing to drop.
            let _ = file.set_len(0);
        }
    }

    pub(super) fn write(&mut self, event: &Event) {
        self.unwritten += &output::json_line(event);
    }

    pub(super) fn flush(&mut self) {
        let lines = std::mem::take(&mut self.unwritten);
        match &mut self.target {
            Target::StandardError => output::draw(&lines),
            Target::File(file, path) => {
                if let Err(error) = file.write_all(lines.as_bytes()) {
                    files::cannot_write(path, error).advise("The run goes on without it.").report(false);
                    self.target = Target::Broken;
                }
            }
            Target::Broken => {}
        }
    }
}
