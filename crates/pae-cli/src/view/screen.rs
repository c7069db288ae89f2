//! The last lines of a terminal, redrawn in place. It changes no mode, so a killed process leaves nothing to restore.

use std::fmt::Write;

use console::{Term, measure_text_width};

use crate::{output, setup::variable, text};

pub(super) struct Screen {
    terminal: Term,
    /// Rows and columns.
    size: (u16, u16),
    /// The width of each line that is to be overwritten.
    drawn: Vec<usize>,
}

impl Screen {
    /// `None` where lines cannot be redrawn, or a log is written between them.
    pub(super) fn open() -> Option<Self> {
        let terminal = Term::stderr();
        // On Windows, asking about colours is what switches escape codes on.
        let takes_escapes = if cfg!(windows) {
            terminal.features().colors_supported()
        } else {
            variable("TERM").is_some_and(|name| name != "dumb")
        };
        (terminal.is_term() && takes_escapes && variable("PAE_LOG").is_none()).then(|| Self {
            size: terminal.size(),
            terminal,
            drawn: Vec::new(),
        })
    }

    pub(super) fn measure(&mut self) {
        self.size = self.terminal.size();
    }

    /// The last column is left free, since some terminals wrap on reaching it.
    pub(super) fn width(&self) -> usize {
        usize::from(self.size.1).saturating_sub(1).max(1)
    }

    /// The last row is the cursor's. A frame that scrolled off the top could not be overwritten.
    pub(super) fn height(&self) -> usize {
        usize::from(self.size.0).saturating_sub(1).max(1)
    }

    /// Puts `permanent` and then `frame` in the place of the previous frame, in one write so that nothing flickers.
    pub(super) fn show(&mut self, permanent: &[String], frame: &[String]) {
        // Lines have been wrapped if the window was narrowed since.
        let up: usize =
            self.drawn.drain(..).map(|width| width.div_ceil(self.size.1.max(1).into()).max(1)).sum();
        let mut drawing = if up == 0 { String::new() } else { format!("\r\x1b[{up}A") };
        for line in permanent {
            let _ = writeln!(drawing, "{line}\x1b[K");
        }
        for line in frame {
            let line = text::fit(line, self.width());
            let _ = writeln!(drawing, "{line}\x1b[K");
            self.drawn.push(measure_text_width(&line));
        }
        if up > 0 {
            drawing += "\x1b[J";
        }
        output::draw(&drawing);
    }
}

/// The last `height` lines of `text` when it is wrapped at `width` columns.
pub(super) fn tail(text: &str, width: usize, height: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.lines().rev().take(height).collect::<Vec<_>>().into_iter().rev() {
        let (mut line, mut used) = (String::new(), 0);
        for c in text::for_terminal(&paragraph.replace('\t', " ")).chars() {
            let columns = measure_text_width(c.encode_utf8(&mut [0; 4]));
            if used + columns > width {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(c);
            used += columns;
        }
        lines.push(line);
    }
    lines.split_off(lines.len().saturating_sub(height))
}
