//! The text of `summary.txt`.

use super::Description;
use super::statistics::Range;

const WIDEST_CELL: usize = 48;

impl Description {
    pub fn summary(&self) -> String {
        let mut lines = vec![["column", "type", "nulls", "minimum", "maximum"].map(str::to_owned)];
        for (column, statistics) in self.columns.iter().zip(&self.statistics) {
            let [min, max] = match &statistics.range {
                Range::Known(bounds) => {
                    [&bounds[0].text, &bounds[1].text].map(|text| if text.is_empty() { "\"\"" } else { text })
                }
                Range::NoValues => ["-"; 2],
                Range::Unknown => ["?"; 2],
            };
            let nulls = statistics.nulls.map_or("?".to_owned(), |nulls| nulls.to_string());
            lines.push([&column.name, &column.ty.to_string(), &nulls, min, max].map(one_line));
        }
        let widths: [usize; 5] =
            std::array::from_fn(|cell| lines.iter().map(|line| line[cell].chars().count()).max().unwrap_or(0));
        let mut text = format!("rows:  {}\nfiles: {}\nbytes: {}\n\n", self.rows, self.files, self.bytes);
        for line in lines {
            let cells: Vec<_> = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            text += cells.join("  ").trim_end();
            text.push('\n');
        }
        text
    }
}

/// Control characters are escaped, since this goes to a terminal.
fn one_line(text: &str) -> String {
    let shown = text
        .chars()
        .take(WIDEST_CELL)
        .flat_map(|letter| if letter.is_control() { letter.escape_default().collect() } else { vec![letter] });
    shown.chain(text.chars().nth(WIDEST_CELL).map(|_| '…')).collect()
}
