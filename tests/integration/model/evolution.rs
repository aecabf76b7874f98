//! Statements WITH SCHEMA EVOLUTION, whose source has columns that the table lacks or holds too narrowly.

use itertools::Itertools;

use super::alter;
use super::random::Random;
use super::statement::{Outcome, Statement};
use super::table::{Row, Table};
use super::value::Type;

pub(super) const KINDS: [&str; 2] = ["INSERT WITH SCHEMA EVOLUTION", "MERGE WITH SCHEMA EVOLUTION"];

/// Changes the model's columns. The table learns of that only from the next [`statement`].
pub(super) fn grow(random: &mut Random, table: &mut Table) {
    alter::add_column_to(random, table, false);
    if random.percent(50) {
        alter::widen_column(random, table);
    }
}

pub(super) fn statement(random: &mut Random, table: &mut Table) -> Statement {
    let (kind, count) = (random.pick(&KINDS), random.between(2, 6));
    let mut rows = table.new_rows(random, count);
    if kind == KINDS[1]
        && let Some(old) = random.try_pick(&table.rows)
    {
        rows[0][0] = old.values[0].clone();
    }
    let values = rows.iter().map(|row| table.row_sql(row, Type::typed_literal)).join(", ");
    let names = table.columns.iter().map(|column| &column.name);
    let source =
        format!("SELECT {} FROM (VALUES {values}) AS v({})", names.clone().rev().join(", "), { names }.join(", "));
    let mut changed = 0;
    for values in rows {
        let matches = table.rows.iter_mut().filter(|row| row.values[0] == values[0]);
        let updated = matches.map(|row| *row = Row { values: values.clone(), is_updated: true, ..*row }).count();
        table.rows.extend((updated == 0).then(|| Row::new(values)));
        changed += updated.max(1);
    }
    let sql = match kind == KINDS[0] {
        true => format!("{kind} INTO t BY NAME {source}"),
        false => format!(
            "{kind} INTO t USING ({source}) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        ),
    };
    Statement::new(kind, sql, Outcome::Count(changed))
}
