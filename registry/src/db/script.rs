//! Several statements that are sent to SQLite at once. sqlx runs SQLite on a separate thread, and a
//! round trip to that thread takes several times as long as most statements do.

use std::fmt::Write;

use sqlx::Arguments;
use sqlx::any::AnyArguments;

use super::query::{Value, Values};
use crate::error::Result;

#[derive(Default)]
pub(super) struct Script {
    pub text: String,
    pub arguments: AnyArguments,
    pub statements: usize,
}

impl Script {
    /// Appends a statement, and renumbers its `$n` parameters to follow those already in the
    /// script. Every `$` in `statement` must start a parameter.
    pub(super) fn add(&mut self, statement: &str, values: Values<'_>) -> Result<()> {
        if self.statements > 0 {
            self.text.push(';');
        }
        self.statements += 1;
        let mut pieces = statement.split('$');
        self.text.extend(pieces.next());
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            let number: usize = piece[..piece.len() - rest.len()].parse().expect("a parameter");
            write!(self.text, "${}{rest}", self.arguments.len() + number).expect("it is a string");
        }
        for value in values {
            let added = match value.value() {
                Value::Text(text) => self.arguments.add(text.map(str::to_owned)),
                Value::Integer(number) => self.arguments.add(number),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statement_keeps_its_own_values() {
        let mut script = Script::default();
        script.add("SELECT $2, $1", &[&"a", &"b"]).expect("they are text");
        script.add("SELECT $1 + $10", &[&0_i64 as _; 10]).expect("they are numbers");
        assert_eq!((&*script.text, script.arguments.len()), ("SELECT $2, $1;SELECT $3 + $12", 12));
    }
}
