//! Text for the terminal.

use console::{Alignment, measure_text_width, pad_str};
pub(crate) use pae_report::text::*;

/// Lines up rows of escaped cells. Columns that are empty throughout are left out.
pub(crate) fn table<const N: usize>(rows: &[[String; N]], align: [Alignment; N]) -> Vec<String> {
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let line = |row: &[String; N]| {
        let columns = (0..N).filter(|column| widths[*column] > 0);
        let cells: Vec<_> = columns.map(|at| pad_str(&row[at], widths[at], align[at], None)).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
