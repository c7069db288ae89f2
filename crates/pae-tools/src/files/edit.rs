//! Replacing text exactly, or saying why that cannot be done.

use super::{Edit, workspace::MAX_FILE_BYTES};
use crate::support::first_chars;

/// The edited text, and how many places changed.
pub(super) fn apply(text: &str, edit: &Edit) -> Result<(String, usize), String> {
    if edit.old_text.is_empty() {
        return Err("`old_text` is empty; use `write_file` to write a whole file".into());
    }
    // Models write `\n`, whatever the file uses.
    let is_crlf = text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count();
    let fit = |piece: &str| {
        if is_crlf { piece.replace("\r\n", "\n").replace('\n', "\r\n") } else { piece.to_owned() }
    };
    let (old, new) = (fit(&edit.old_text), fit(&edit.new_text));

    let (Some(first), Some(last)) = (text.find(&old), text.rfind(&old)) else {
        return Err(absent(text, &old));
    };
    if first != last && !edit.all {
        let line = |at: usize| text[..at].matches('\n').count() + 1;
        return Err(format!(
            "`old_text` occurs more than once, first on line {} and last on line {}; \
             include more of the text around it, or set `all`",
            line(first),
            line(last),
        ));
    }
    let count = text.matches(&old).count();
    if count.saturating_mul(new.len()) > MAX_FILE_BYTES {
        return Err(format!("it would be larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    Ok((text.replace(&old, &new), count))
}

/// Points at the likely place, since the usual slip is in the indentation or in a later line.
fn absent(text: &str, old: &str) -> String {
    let start = old.trim().lines().next().unwrap_or_default().trim();
    match text.lines().zip(1..).find(|(line, _)| !start.is_empty() && line.contains(start)) {
        Some((line, number)) => format!(
            "`old_text` does not occur in it; line {number} is {:?}, so compare the spacing and the lines after it",
            first_chars(line, 200),
        ),
        None => "`old_text` does not occur in it; read the file and copy the text exactly".into(),
    }
}
