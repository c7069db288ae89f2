//! Text for the terminal.

use console::{Alignment, measure_text_width, pad_str};
pub(crate) use pae_report::text::*;

/// Lines up rows of escaped cells. Columns that are empty throughout are left out.
pub(crate) fn table(rows: &[impl AsRef<[String]>], align: impl AsRef<[Alignment]>) -> Vec<String> {
    let (rows, align) = (|| rows.iter().map(AsRef::as_ref), align.as_ref());
    let widest = |column: usize| rows().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..align.len()).map(widest).collect();
    let line = |row: &[String]| {
        let columns = (0..align.len()).filter(|column| widths[*column] > 0);
        let cells: Vec<_> = columns.map(|at| pad_str(&row[at], widths[at], align[at], None)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows().map(line).collect()
}
