//! One table's life: runs each statement, and compares the table with the model.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion_serac::SeracContext;
use datafusion_serac::datafusion::error::DataFusionError;
use datafusion_serac::datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_serac::datafusion::physical_plan::collect;
use datafusion_serac::datafusion::prelude::SessionConfig;
use futures::FutureExt;
use itertools::Itertools;

use super::episode::Episode;
use super::evolution;
use super::expression::Scope;
use super::paths::FastPath;
use super::pool::LenientPool;
use super::predicate::Subqueries;
use super::random::Random;
use super::settings;
use super::statement::{self, Outcome, Statement};
use super::table::{Row, Table};
use super::value::{Type, Value};
use crate::support::Lake;

pub(super) const STATEMENTS_PER_CASE: u64 = 25;

pub(super) type Rows = Vec<Vec<Value>>;
/// The error says how the table differs from the model.
pub(super) type Checked<T = ()> = Result<T, String>;

pub(super) struct Case {
    seed: u64,
    random: Random,
    pub(super) episode_random: Random,
    pub(super) episode: Option<Episode>,
    lake: Lake,
    pub(super) table: Table,
    /// The last snapshot that changed rows.
    pub(super) head: Option<i128>,
    /// Every `_row_id` that a row has had.
    pub(super) used_row_ids: HashSet<i128>,
    /// The table's files that have been searched for signs of a fast path.
    seen_files: HashSet<PathBuf>,
    /// The statements so far, and then the query that is being checked.
    pub(super) script: Vec<String>,
    /// What ran, for the tally.
    pub(super) events: Vec<&'static str>,
    /// Each fast path, once for each statement that took it.
    pub(super) paths: Vec<FastPath>,
}

impl Case {
    pub(super) fn new(seed: u64) -> Self {
        let (mut runtime, mut script) = (RuntimeEnvBuilder::new(), vec![]);
        if let Some(limit) = settings::memory_limit(seed) {
            runtime = runtime.with_memory_pool(Arc::new(LenientPool::new(limit)));
            script.push(format!("-- With a memory limit of {limit} bytes"));
        }
        let lake = Lake::with(SessionConfig::new(), runtime.build_arc().expect("a runtime"));
        let table = Table { is_large: settings::is_large(seed), ..Table::default() };
        let (used_row_ids, seen_files) = Default::default();
        Self {
            seed,
            random: Random::new(seed),
            episode_random: Random::new(!seed),
            episode: None,
            lake,
            table,
            head: None,
            used_row_ids,
            seen_files,
            script,
            events: vec![],
            paths: vec![],
        }
    }

    pub(super) async fn run(&mut self) -> Checked {
        AssertUnwindSafe(self.steps()).catch_unwind().await.unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("a panic: {}", text.unwrap_or_default()))
        })
    }

    async fn steps(&mut self) -> Checked {
        let (version, mode) = settings::version_and_mode(self.seed);
        self.table.version = version;
        let properties = format!("'format-version' = '{version}', 'serac.row-level.mode' = '{mode}'");
        let create = statement::create(&mut self.random, &mut self.table, &properties);
        for sql in settings::session(&mut self.random, &self.table)
            .into_iter()
            .chain([create])
            .chain(settings::bloom_filter(self.seed))
        {
            self.execute(sql).await?;
        }
        self.events.push("(tables)");
        for step in 1..=STATEMENTS_PER_CASE {
            self.perhaps_start_episode().await?;
            let (statement, old_rows) = self.next_statement();
            let (kind, is_refused) = (statement.kind, matches!(statement.outcome, Outcome::Refusal(_)));
            self.check_statement(statement, old_rows).await?;
            self.perhaps_end_episode(kind, is_refused, step == STATEMENTS_PER_CASE).await?;
            if self.random.percent(30) {
                self.check_filter().await?;
            }
            if self.table.is_large && step % 4 == 1 {
                self.check_look_up(i128::from(step) * 37 % (self.table.last_id + 1)).await?;
            }
            if self.random.percent(10) {
                self.check_aggregates().await?;
            }
            if self.random.percent(15) || step == STATEMENTS_PER_CASE {
                self.check_statistics().await?;
            }
        }
        // The statements have left files of many sizes and schemas to pack.
        let optimize = Statement::new("OPTIMIZE", "OPTIMIZE t".into(), Outcome::Success);
        self.check_statement(optimize, self.model_rows()).await?;
        self.check_statistics().await
    }

    /// With the rows before it, in the columns after it.
    fn next_statement(&mut self) -> (Statement, Rows) {
        if self.episode_random.percent(8) {
            evolution::grow(&mut self.episode_random, &mut self.table);
            let old_rows = self.model_rows();
            return (evolution::statement(&mut self.episode_random, &mut self.table), old_rows);
        }
        let old_rows = self.model_rows();
        let statement = statement::next(&mut self.random, &mut self.table);
        let old_rows = if statement.kind.starts_with("ALTER") { self.model_rows() } else { old_rows };
        (statement, old_rows)
    }

    pub(super) fn model_rows(&self) -> Rows {
        self.table.rows.iter().map(|row| row.values.clone()).collect()
    }

    pub(super) async fn execute(&mut self, sql: String) -> Checked<Rows> {
        self.script.push(sql.clone());
        let batches = async {
            let frame = self.lake.context.serac_sql(&sql).await?;
            let context = Arc::new(frame.task_ctx());
            let plan = frame.create_physical_plan().await?;
            let batches = collect(Arc::clone(&plan), context).await?;
            self.paths.extend(FastPath::in_plan(plan.as_ref(), &sql));
            Ok::<_, DataFusionError>(batches)
        };
        let mut rows = vec![];
        for batch in batches.await.map_err(|error| error.to_string())? {
            let values = |row| batch.columns().iter().map(|column| Value::from_arrow(column, row)).collect();
            rows.extend((0..batch.num_rows()).map(values));
        }
        Ok(rows)
    }

    fn look_at_new_files(&mut self) {
        let warehouse = glob::Pattern::escape(&self.lake.folder.path().to_string_lossy());
        let files = glob::glob(&format!("{warehouse}/public/t/data/*")).expect("a valid pattern").flatten();
        let new = files.filter(|file| self.seen_files.insert(file.clone()));
        self.paths.extend(new.flat_map(|file| FastPath::in_file(&file)).sorted().dedup());
    }

    pub(super) async fn check_statement(&mut self, statement: Statement, old_rows: Rows) -> Checked {
        let Statement { kind, setting, sql, outcome } = statement;
        if let Some(setting) = setting {
            self.execute(setting).await?;
        }
        self.events.extend([kind, "(statements in all)"]);
        // The other kind only spells a NULL struct.
        if sql.matches("CASE ").count() > sql.matches("CASE WHEN false").count() {
            self.events.push("(statements with CASE)");
        }
        match (&outcome, self.execute(sql).await) {
            (Outcome::Success, Ok(_)) => {}
            (Outcome::Count(count), Ok(rows)) if rows == [[Value::Number(*count as i128)]] => {}
            (Outcome::Refusal(text), Err(error)) if error.contains(text) => {
                // The shell would stop at it.
                let refused = self.script.pop().unwrap_or_default();
                self.script.push(format!("-- Rightly refused: {}", refused.replace('\n', "")));
            }
            (_, Err(error)) => return Err(format!("{kind} failed: {error}")),
            (_, Ok(rows)) => return Err(format!("{kind} should give {outcome:?}, but gave {rows:?}")),
        }
        // The tasks of a failed statement may still be removing their files.
        if !matches!(outcome, Outcome::Refusal(_)) {
            self.look_at_new_files();
        } else if self.is_in_transaction() {
            return Ok(());
        }
        let lineage = if self.table.version == 3 { ", _row_id, _last_updated_sequence_number" } else { "" };
        let actual = self.execute(format!("SELECT *{lineage} FROM t")).await?;
        let values = actual.iter().map(|row| row[..self.table.columns.len()].to_vec()).collect();
        self.compare(self.table.rows.iter(), values).map_err(|fault| format!("after {kind}, {fault}"))?;
        // The rows of an upgraded table get their ids in its next snapshot.
        let has_ids = !self.used_row_ids.is_empty()
            || matches!(outcome, Outcome::Count(1..))
            || actual.iter().any(|row| row.last() != Some(&Value::Null));
        if self.table.version == 3 && has_ids {
            self.check_lineage(actual).map_err(|fault| format!("after {kind}, {fault}"))?;
        }
        self.script.pop();
        self.check_changes(old_rows).await.map_err(|fault| format!("after {kind}, {fault}"))
    }

    pub(super) fn compare<'a>(&self, expected: impl Iterator<Item = &'a Row>, mut actual: Rows) -> Checked {
        let mut missing = vec![];
        actual.sort();
        for row in expected {
            match actual.binary_search(&row.values) {
                Ok(at) => drop(actual.remove(at)),
                Err(_) => missing.push(row.values.clone()),
            }
        }
        if missing.is_empty() && actual.is_empty() {
            return Ok(());
        }
        let list =
            |rows: &Rows| rows.iter().map(|row| format!("\n  {}", self.table.row_sql(row, Type::literal))).join("");
        Err(format!("the rows differ\nmissing:{}\nunexpected:{}", list(&missing), list(&actual)))
    }

    /// A row keeps its id, a new row gets one that was never used, and only an update raises a sequence number.
    fn check_lineage(&mut self, actual: Rows) -> Checked {
        let mut unclaimed = vec![];
        for row in &actual {
            let [values @ .., Value::Number(id), Value::Number(sequence)] = row.as_slice() else {
                return Err(format!("a row lacks lineage\n{row:?}"));
            };
            unclaimed.push((values, *id, *sequence));
        }
        // Rows with ids go first, so that a new row cannot claim the id of an equal old one.
        for row in self.table.rows.iter_mut().sorted_by_key(|row| row.lineage.is_none()) {
            let old = row.lineage;
            let found = unclaimed
                .iter()
                .position(|(values, id, _)| *values == row.values && old.is_none_or(|(old_id, _)| old_id == *id));
            let at = found.ok_or_else(|| format!("a row lost its id\n{:?} had {old:?}", row.values))?;
            let (_, id, sequence) = unclaimed.swap_remove(at);
            let is_right = match old {
                None => self.used_row_ids.insert(id),
                Some((_, before)) if row.is_updated => sequence > before,
                Some((_, before)) => sequence == before,
            };
            if !is_right {
                let Row { values, is_updated, .. } = row;
                return Err(format!(
                    "a row has wrong lineage\n{values:?} went from {old:?} to ({id}, {sequence}); updated: {is_updated}"
                ));
            }
            (row.lineage, row.is_updated) = (Some((id, sequence)), false);
        }
        Ok(())
    }

    /// A SELECT shows exactly the rows that a DELETE would remove.
    async fn check_filter(&mut self) -> Checked {
        let filter = Scope::new(&self.table, "t", Subqueries::With).selective_predicate(&mut self.random);
        let actual = self.execute(format!("SELECT * FROM t WHERE {}", filter.sql)).await?;
        let expected = self.table.rows.iter().filter(|row| filter.holds(&row.values));
        self.compare(expected, actual).map_err(|fault| format!("in a filtered SELECT, {fault}"))?;
        self.passed("(checks of a filtered SELECT)")
    }

    /// Bounds and bloom filters skip the most for one id, which is as often absent as present.
    async fn check_look_up(&mut self, id: i128) -> Checked {
        let actual = self.execute(format!("SELECT * FROM t WHERE id = {id}")).await?;
        let expected = self.table.rows.iter().filter(|row| row.values[0] == Value::Number(id));
        self.compare(expected, actual).map_err(|fault| format!("in a look-up, {fault}"))?;
        self.passed("(checks of a look-up)")
    }

    /// DataFusion answers these from statistics if a scan calls them exact.
    async fn check_aggregates(&mut self) -> Checked {
        let places = self.table.primitive_places().into_iter().filter(|place| !place.column.of.is_floating());
        let place = self.random.pick(&places.collect_vec());
        let values = self.table.rows.iter().map(|row| place.get(&row.values));
        let values = values.filter(|value| *value != Value::Null).sorted().collect_vec();
        let counts = [self.table.rows.len(), values.len()].map(|count| Value::Number(count as i128));
        let ends = [values.first(), values.last()].map(|end| end.cloned().unwrap_or(Value::Null));
        let expected = [counts, ends].concat();
        let actual =
            self.execute(format!("SELECT count(*), count({0}), min({0}), max({0}) FROM t", place.name)).await?;
        if actual != [expected.as_slice()] {
            return Err(format!("the aggregates differ\nexpected: {expected:?}\nactual: {actual:?}"));
        }
        self.passed("(checks of count, min and max)")
    }

    async fn check_statistics(&mut self) -> Checked {
        let false_claims = self.execute("SELECT * FROM verify_statistics('t')".into()).await?;
        if !false_claims.is_empty() {
            return Err(format!("some statistics are false\n{false_claims:?}"));
        }
        self.passed("(checks of verify_statistics)")
    }

    /// A query that was right is no part of a reproduction.
    pub(super) fn passed(&mut self, check: &'static str) -> Checked {
        self.events.push(check);
        self.script.pop();
        Ok(())
    }
}
