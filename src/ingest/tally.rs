//! What depends on the order of batches: row numbers, and each input's notes.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};

use super::convert::Batch;
use super::encode::Settings;
use super::plan::{Feed, Plan, Role};
use crate::report::Result;

pub struct Tally {
    row_number_column: Option<usize>,
    input: Option<usize>,
    rows_of_input: i64,
    empty_rows: usize,
    notes: Vec<String>,
}

impl Tally {
    pub fn new(plan: &Plan) -> Self {
        let mut stored = plan.columns.iter().filter(|column| column.role == Role::Stored);
        let row_number_column = stored.position(|column| column.feed == Feed::RowNumber);
        Self { row_number_column, input: None, rows_of_input: 0, empty_rows: 0, notes: plan.notes.clone() }
    }

    pub fn records(&mut self, batch: &Batch, settings: &Settings) -> Result<RecordBatch> {
        let source = &batch.source;
        if self.input.replace(source.position) != Some(source.position) {
            self.notes.extend(source.notes.iter().map(|note| format!("{}: {note}", source.name)));
            self.rows_of_input = 0;
        }
        let (mut columns, first) = (batch.columns.clone(), self.rows_of_input + 1);
        self.rows_of_input += columns[0].len() as i64;
        self.empty_rows += batch.empty_rows;
        if let Some(column) = self.row_number_column {
            columns[column] = Arc::new(Int64Array::from_iter_values(first..=self.rows_of_input));
        }
        settings.storage.records(columns)
    }

    pub fn notes(mut self) -> Vec<String> {
        if self.empty_rows > 0 {
            let rows = self.empty_rows;
            self.notes.push(format!(
                "rows with only empty fields are kept as nulls ({rows}); --skip-empty-rows leaves them out"
            ));
        }
        self.notes
    }
}
