//! Standard output, which has only results, and standard error, which has everything else.

use std::io::{ErrorKind, IsTerminal, Write};

use comfy_table::Table;
use semel_client::Response;
use serde_json::Value;

use super::failure::{Exit, Failure, Outcome};

/// The fields of a list's items that its table shows.
pub type Columns = &'static [&'static str];

pub fn print(bytes: &[u8]) -> Outcome {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::new(Exit::ClosedPipe, ""),
        _ => Failure::other(format!("the answer could not be written: {error}")),
    })
}

/// Byte for byte, except that a terminal gets its line ended.
pub fn print_body(body: &[u8]) -> Outcome {
    print(body)?;
    let open_line = body.last().is_some_and(|last| *last != b'\n');
    if open_line && std::io::stdout().is_terminal() { print(b"\n") } else { Ok(()) }
}

/// A line on standard error. A write must not be cut short because nobody reads that.
pub fn note(line: &str) {
    let _closed = writeln!(std::io::stderr(), "{}", harmless(line));
}

/// Text from events and servers must not be able to steer the terminal.
fn harmless(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(show).collect()
}

pub fn parse(response: &Response) -> Outcome<Value> {
    if response.body.is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_slice(&response.body)
        .map_err(|_| Failure::other("the answer is not JSON; is this Semel's URL?"))
}

/// Prints a list as one table, and anything else as its fields and a table for each list in it.
pub fn print_tables(answer: &Value, columns: Columns) -> Outcome {
    let Some(fields) = answer.as_object() else { return print(b"Done.\n") };
    // A published event's `data` can be an array too.
    if let Some(items) = answer["data"].as_array().filter(|_| !fields.contains_key("id")) {
        print(list(items, columns).as_bytes())?;
        if let Some(cursor) = answer["next_cursor"].as_str() {
            note(&format!("There are more: add --starting-after {cursor}"));
        }
        return Ok(());
    }
    let is_list = |name: &str| ["attempts", "deliveries"].contains(&name) && answer[name].is_array();
    let mut shown: Vec<_> =
        fields.iter().filter(|(name, value)| !value.is_null() && !is_list(name)).collect();
    shown.sort_by_key(|(name, _)| *name != "id");
    let mut text = table(shown.into_iter().map(|(name, value)| vec![harmless(name), cell(value)]));
    for (name, items) in fields.iter().filter(|(name, _)| is_list(name)) {
        text += &format!("\n{name}:\n{}", list(items.as_array().map_or(&[], Vec::as_slice), columns));
    }
    print(text.as_bytes())
}

fn list(items: &[Value], columns: Columns) -> String {
    if items.is_empty() {
        return "None.\n".into();
    }
    let head = columns.iter().map(|name| name.replace('_', " ").to_uppercase()).collect();
    let rows = items.iter().map(|item| columns.iter().map(|name| cell(&item[name])).collect());
    table(std::iter::once(head).chain(rows))
}

pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => harmless(text),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        Value::Object(address)
            if address.contains_key("email")
                && address.keys().all(|name| name == "email" || name == "name") =>
        {
            cell(&address["email"])
        }
        other => harmless(&other.to_string()),
    }
}
