//! Splits delimited text into cells.

use std::{
    fs::File,
    io::{self, BufRead as _, BufReader, Read},
};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    Export,
    grid::{Cell, Visit},
};
use crate::crm::CrmError;

pub(super) const MAX_ROW_BYTES: usize = 4 << 20;
/// How much of the lines that are not plain ASCII decides the encoding.
const SAMPLE_BYTES: usize = 64 << 10;

/// The encoding of a file that is not UTF-8 and has no byte-order mark: the one that is set, or else the likeliest.
pub(super) fn encoding(export: &Export) -> io::Result<Option<&'static Encoding>> {
    let (mut file, mut sample, mut kept) = (BufReader::new(File::open(&export.path)?), Vec::new(), 0);
    while kept < SAMPLE_BYTES && file.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut sample)? > 0
    {
        sample.truncate(if sample[kept..].is_ascii() { kept } else { sample.len() });
        kept = sample.len();
    }
    // One setting serves several files, and text in another encoding is hardly ever valid UTF-8 by chance.
    let is_utf8 = str::from_utf8(&sample).err().is_none_or(|error| error.error_len().is_none());
    if Encoding::for_bom(&sample).is_some()
        || (is_utf8 && export.encoding.is_none_or(Encoding::is_ascii_compatible))
    {
        return Ok(None);
    }
    Ok(export.encoding.or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&sample, false);
        Some(detector.guess(None, Utf8Detection::Deny))
    }))
}

pub(super) fn scan(
    export: &Export,
    separator: u8,
    encoding: Option<&'static Encoding>,
    visit: Visit<'_>,
) -> Result<(), CrmError> {
    let file = File::open(&export.path).map_err(|e| export.error(None, e))?;
    // With no encoding, bytes pass as they are, so that those which are not UTF-8 can be reported.
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = decoder
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(encoding.is_none())
        .build(file);
    let text = Tidy {
        inner: text,
        separator,
        place: Place::Start,
        after_return: false,
        row_bytes: 0,
        line: 1,
        row_line: 1,
    };
    let mut reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
    let (mut record, mut cells) = (csv::ByteRecord::new(), Vec::new());
    loop {
        match reader.read_byte_record(&mut record) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(export.error(Some(reader.get_ref().row_line), error)),
        }
        // The reader stands after the row's own line break, and counts the blank lines before the row as part of it.
        let breaks = record.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let line = reader.position().line() - breaks - 1;
        cells.resize(record.len(), Cell::default());
        for (cell, bytes) in cells.iter_mut().zip(&record) {
            // The decoder marks what is not in the stated encoding with U+FFFD.
            match str::from_utf8(bytes).ok().filter(|text| encoding.is_none() || !text.contains('\u{fffd}')) {
                Some(text) => cell.set(text),
                None => {
                    let problem = match encoding {
                        Some(other) => format!(
                            "the text is not {}; set `encoding` in [crm], such as \"windows-1252\" or \"gbk\"",
                            other.name()
                        ),
                        None => {
                            "the text is not UTF-8, unlike the lines before; save the file in one encoding"
                                .into()
                        }
                    };
                    return Err(export.error(Some(line), problem));
                }
            }
        }
        if visit(line, &cells)?.is_break() {
            return Ok(());
        }
    }
}

/// Makes up for what the `csv` crate lets pass: it takes a quote after a space for text, reads the rest of the file
/// as one cell when a quote is never closed, and counts lines by `\n` alone.
struct Tidy<R> {
    inner: R,
    separator: u8,
    place: Place,
    after_return: bool,
    row_bytes: usize,
    line: u64,
    /// The line on which the row being read began.
    row_line: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Plain,
    Quoted,
    AfterQuote,
}

impl<R: Read> Tidy<R> {
    /// The byte to pass on in place of `byte`.
    fn step(&mut self, byte: u8) -> Option<u8> {
        let after_return = std::mem::replace(&mut self.after_return, byte == b'\r');
        let byte = match byte {
            b'\n' if after_return => return None,
            b' ' if self.place == Place::Start => return None,
            b'\r' => b'\n',
            other => other,
        };
        self.place = match (self.place, byte) {
            (Place::Quoted, b'"') => Place::AfterQuote,
            (Place::Quoted, _) | (Place::Start | Place::AfterQuote, b'"') => Place::Quoted,
            _ if byte == self.separator || byte == b'\n' => Place::Start,
            _ => Place::Plain,
        };
        self.row_bytes += 1;
        self.line += u64::from(byte == b'\n');
        if byte == b'\n' && self.place == Place::Start {
            (self.row_bytes, self.row_line) = (0, self.line);
        }
        Some(byte)
    }
}

impl<R: Read> Read for Tidy<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut kept = 0;
        while kept == 0 && !buffer.is_empty() {
            if self.row_bytes > MAX_ROW_BYTES {
                return Err(io::Error::other("a row is longer than 4 MiB; is a quote left open?"));
            }
            let mut count = self.inner.read(buffer)?;
            if count == 0 {
                match (self.place, self.row_bytes) {
                    (Place::Quoted, _) => return Err(io::Error::other("a quote is opened and never closed")),
                    (_, 0) => break,
                    _ => (buffer[0], count) = (b'\n', 1),
                }
            }
            for at in 0..count {
                if let Some(byte) = self.step(buffer[at]) {
                    buffer[kept] = byte;
                    kept += 1;
                }
            }
        }
        Ok(kept)
    }
}
