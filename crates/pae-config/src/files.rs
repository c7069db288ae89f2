//! Reading the text files that users name, within a size limit.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

/// Whether `path` is `-`.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// What messages call the file.
pub fn name(path: &Path) -> String {
    if is_standard_stream(path) { "<stdin>".into() } else { path.display().to_string() }
}

/// Reads UTF-8, or UTF-16 with a byte order mark, from a file or from standard input. The error is a message
/// that names the file.
pub fn read_text(path: &Path, limit: usize) -> Result<String, String> {
    let bytes = read(path, limit as u64).map_err(|error| format!("cannot read {}: {error}", name(path)))?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(format!("{}, line {line}: not valid {}; save it as UTF-8", name(path), encoding.name()));
    }
    Ok(text.into_owned())
}

fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20));
    let source: Box<dyn Read> = if is_standard_stream(path) {
        Box::new(io::stdin())
    } else if fs::metadata(path)?.len() > limit {
        return Err(too_large());
    } else {
        Box::new(File::open(path)?)
    };
    // A pipe has no length to look at beforehand.
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// The line, from 1, that the byte at `offset` is on.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
