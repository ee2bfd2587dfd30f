//! Writing to the terminal.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

pub use crate::text::inert;
use crate::text::inert_lines;

/// Prints a result, as text or JSON. Names in text go through [`inert`] first, since a newline is
/// the one unprintable character that passes here. A reader that has left, like `head`, is no failure.
pub fn print(text: impl Display) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(inert_lines(&text.to_string()).as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

pub fn complain(message: impl Display) {
    let _ = writeln!(io::stderr(), "snapgate: {}", inert(message));
}

/// Aligns rows under a header.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = rows.map(|row| row.map(inert));
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn status(succeeded: bool) -> ExitCode {
    ExitCode::from(u8::from(!succeeded))
}
