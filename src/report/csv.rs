//! JSON rows as CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

use crate::support::text::printable;

/// `columns` holds the keys to write, with blanks between them. `old/calls` reaches into an object.
pub fn write<T: Serialize>(out: &mut impl Write, columns: &str, rows: impl IntoIterator<Item = T>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    let keep_kind = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    writer.write_record(columns.split_whitespace().map(|column| column.replace('/', "_"))).map_err(keep_kind)?;
    for row in rows {
        let row = serde_json::to_value(row)?;
        let cells = columns.split_whitespace().map(|column| cell(row.pointer(&format!("/{column}"))));
        writer.write_record(cells).map_err(keep_kind)?;
    }
    writer.flush()
}

/// The rows of one function, each with its name as the key `function`.
pub fn with_function(name: &str, rows: &[impl Serialize]) -> impl Iterator<Item = Value> {
    rows.iter().map(move |row| {
        let mut row = serde_json::json!(row);
        row["function"] = name.into();
        row
    })
}

fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        // A spreadsheet would run such text as a formula.
        Some(Value::String(text)) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Some(Value::String(text)) => printable(text).into(),
        Some(other) => other.to_string(),
    }
}
