//! The two streams. Standard output takes results alone, and no text from outside can steer a terminal through either.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use serde::Serialize;

use crate::{
    exit::{Exit, Failure},
    text,
};

/// Prints a result as text, with a final line break.
pub(crate) fn text(result: &str) -> Result<(), Failure> {
    let safe = if io::stdout().is_terminal() { text::for_terminal(result) } else { text::for_file(result) };
    write(&[&safe, if safe.ends_with('\n') { "" } else { "\n" }])
}

/// Prints a result as JSON.
pub(crate) fn json(result: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string_pretty(result).map_err(|error| Failure::new(Exit::Failed, error))?;
    write(&[&text::for_terminal(&json), "\n"])
}

/// Prints `json` or `text`, as `--json` says.
pub(crate) fn either(as_json: bool, result: &impl Serialize, message: &str) -> Result<Exit, Failure> {
    if as_json { json(result) } else { text(message) }.map(|()| Exit::Done)
}

/// One line of JSON Lines.
pub(crate) fn json_line(value: &impl Serialize) -> String {
    format!("{}\n", text::for_terminal(&serde_json::to_string(value).unwrap_or_default()))
}

/// Prints text that is known to be safe.
pub(crate) fn write(pieces: &[&str]) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match pieces.iter().try_for_each(|piece| stdout.write_all(piece.as_bytes())).and_then(|()| stdout.flush())
    {
        // A reader such as `head` that has seen enough is no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Exit::Failed, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Tells the person something, on standard error.
pub(crate) fn note(message: impl Display) {
    draw(&format!("{}\n", text::for_terminal(&message.to_string())));
}

/// Writes to standard error as it is, escape codes included.
pub(crate) fn draw(text: &str) {
    // A run goes on even if nobody is watching any more.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Standard error, for `tracing`, whose fields may hold text from outside.
pub(crate) struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        draw(&text::for_terminal(&String::from_utf8_lossy(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
