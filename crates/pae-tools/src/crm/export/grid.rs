//! The cells of a file, a row at a time, whether it is delimited text or a workbook.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, BufReader, Read as _},
    ops::ControlFlow,
};

use calamine::{DataRef, Reader as _, Xlsx};

use encoding_rs::Encoding;

use super::{Export, text};
use crate::{builtin::number, crm::CrmError};

/// One way to read a file.
#[derive(Clone, PartialEq)]
pub(super) enum Grid {
    /// With no encoding, the file has a byte-order mark or is UTF-8.
    Text {
        separator: u8,
        encoding: Option<&'static Encoding>,
    },
    Sheet(String),
}

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub text: String,
    /// A workbook stored it as a number, so its point is a decimal point whatever the settings say.
    pub typed: bool,
}

impl Cell {
    /// Keeps `text` without the padding and the invisible marks that exports leave.
    pub(super) fn set(&mut self, text: &str) {
        let text =
            text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}' | '\u{200b}'));
        // Exports write `="007"` to keep Excel from dropping the zeros.
        let text = text.strip_prefix("=\"").and_then(|inner| inner.strip_suffix('"')).unwrap_or(text);
        // Shopify writes `'007` and `'+49` to the same end.
        let is_number = |rest: &&str| rest.starts_with(|c: char| c.is_ascii_digit() || c == '+');
        let text = text.strip_prefix('\'').filter(is_number).unwrap_or(text);
        self.text.clear();
        self.text.push_str(text);
    }
}

/// Is given the number of a line and its cells.
pub(super) type Visit<'a> = &'a mut dyn FnMut(u64, &[Cell]) -> Result<ControlFlow<()>, CrmError>;

impl Grid {
    pub(super) fn candidates(export: &Export) -> Result<Vec<Self>, CrmError> {
        let mut start = Vec::new();
        File::open(&export.path)
            .and_then(|file| file.take(4).read_to_end(&mut start))
            .map_err(|e| export.error(None, e))?;
        match start.as_slice() {
            b"PK\x03\x04" => {
                check_unpacked_size(export)?;
                let sheets = workbook(export)?.sheet_names();
                match &export.sheet {
                    Some(sheet) if sheets.contains(sheet) => Ok(vec![Self::Sheet(sheet.clone())]),
                    Some(sheet) => Err(export.error(None, format!("no sheet `{sheet}` among {sheets:?}"))),
                    None => Ok(sheets.into_iter().map(Self::Sheet).collect()),
                }
            }
            b"\xd0\xcf\x11\xe0" => {
                Err(export.error(None, "an xls or password-protected workbook; save it as plain xlsx"))
            }
            _ => {
                let encoding = text::encoding(export).map_err(|e| export.error(None, e))?;
                Ok(b",;\t|".iter().map(|&separator| Self::Text { separator, encoding }).collect())
            }
        }
    }

    pub(super) fn sheet(&self) -> Option<&String> {
        match self {
            Self::Sheet(name) => Some(name),
            Self::Text { .. } => None,
        }
    }

    /// What the user must know if the encoding was not theirs to choose.
    pub(super) fn guessed_encoding(&self, export: &Export) -> Option<String> {
        let Self::Text { encoding: Some(encoding), .. } = self else { return None };
        let what =
            format!("the text is not UTF-8; set `encoding` in [crm], or it is read as {}", encoding.name());
        export.encoding.is_none().then_some(what)
    }

    pub(super) fn scan(&self, export: &Export, visit: Visit<'_>) -> Result<(), CrmError> {
        match self {
            Self::Text { separator, encoding } => text::scan(export, *separator, *encoding, visit),
            Self::Sheet(name) => scan_sheet(export, name, visit),
        }
    }
}

const TOO_LARGE: &str =
    "the workbook unpacks to over 32 MiB and 100 times its size; look for a huge cell, or save it as CSV";

/// The most that a workbook may unpack to. Real ones grow about tenfold.
fn max_unpacked(export: &Export) -> u64 {
    export.path.metadata().map_or(0, |file| file.len().saturating_mul(100)).max(32 << 20)
}

/// Calamine holds a whole cell, and all shared strings, in memory. The sizes that an archive states may be false.
fn check_unpacked_size(export: &Export) -> Result<(), CrmError> {
    let fits = || -> Result<bool, pae_core::BoxError> {
        let mut archive = zip::ZipArchive::new(BufReader::new(File::open(&export.path)?))?;
        let mut left = max_unpacked(export);
        for index in 0..archive.len() {
            left -= io::copy(&mut archive.by_index(index)?.take(left), &mut io::sink())?;
        }
        Ok(left > 0)
    };
    let fits = fits().map_err(|e| export.error(None, format!("not an xlsx workbook: {e}")))?;
    if fits { Ok(()) } else { Err(export.error(None, TOO_LARGE)) }
}

fn workbook(export: &Export) -> Result<Xlsx<BufReader<File>>, CrmError> {
    calamine::open_workbook(&export.path)
        .map_err(|e| export.error(None, format!("not an xlsx workbook: {e}")))
}

/// Reads cell by cell, since a whole sheet of a million rows would not fit the memory that an import may take.
fn scan_sheet(export: &Export, name: &str, visit: Visit<'_>) -> Result<(), CrmError> {
    const MAX_COLUMN: usize = 16_384;
    let mut workbook = workbook(export)?;
    let mut reader = workbook.worksheet_cells_reader(name).map_err(|e| export.error(None, e))?;
    let (mut line, mut cells, mut row_bytes, mut left) = (0, Vec::new(), 0, max_unpacked(export));
    loop {
        let next = reader.next_cell().map_err(|e| export.error(Some(line), e))?;
        let next_line = next.as_ref().map(|cell| u64::from(cell.get_position().0) + 1);
        if next_line != Some(line) && !cells.is_empty() {
            if visit(line, &cells)?.is_break() {
                return Ok(());
            }
            cells.clear();
            row_bytes = 0;
        }
        let Some((next, next_line)) = next.zip(next_line) else { return Ok(()) };
        line = next_line;
        let column = (next.get_position().1 as usize).min(MAX_COLUMN);
        if *next.get_value() != DataRef::Empty {
            let skipped = column.saturating_sub(cells.len());
            cells.resize(cells.len().max(column + 1), Cell::default());
            cells[column] = cell_of(next.get_value());
            // A string that is stored once may be used by every cell, and one far cell makes its whole row.
            let bytes = cells[column].text.len();
            left = left
                .checked_sub((bytes + skipped) as u64)
                .ok_or_else(|| export.error(Some(line), TOO_LARGE))?;
            row_bytes += bytes;
            if row_bytes > text::MAX_ROW_BYTES {
                return Err(export.error(Some(line), "a row is longer than 4 MiB"));
            }
        }
    }
}

fn cell_of(value: &DataRef<'_>) -> Cell {
    let mut cell = Cell { text: String::new(), typed: matches!(value, DataRef::Int(_) | DataRef::Float(_)) };
    match value {
        DataRef::Empty => {}
        DataRef::Int(whole) => cell.text = whole.to_string(),
        DataRef::Float(float) if float.fract() == 0.0 => cell.text = float.to_string(),
        DataRef::Float(float) => cell.text = number::tidy(*float).to_string(),
        DataRef::Bool(truth) => cell.text = truth.to_string(),
        DataRef::Error(error) => cell.text = error.to_string(),
        DataRef::SharedString(text) => cell.set(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => cell.set(text),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
            cell.text = format!("{year:04}-{month:02}-{day:02}");
            if (hour, minute, second) != (0, 0, 0) {
                let _ = write!(cell.text, " {hour:02}:{minute:02}:{second:02}");
            }
        }
    }
    cell
}
