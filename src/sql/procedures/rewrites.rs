//! The procedures that write data files, delete files or manifests anew.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::str::FromStr;

use datafusion::arrow::datatypes::DataType::{Int32, Int64};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, Result, TableReference, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Token;
use futures::FutureExt;

use super::arguments::Kind::{Flag, Map, Number, Text, Texts};
use super::call::{Invocation, Procedure, Rows, one_row};
use crate::iceberg::{Alteration, FileKey};
use crate::ops::{
    Criteria, OperationNode, Optimize, OptimizeReport, Target, rewrite_manifests, rewrite_position_deletes,
};
use crate::planner::{files_where, report_of, within};
use crate::scan::IcebergProvider;
use crate::sql::parser::SqlParser;
use crate::sql::walk::{Part, each_part_of};
use crate::transaction::TransactionState;

/// They say how Spark divides and orders its work, not what comes of it.
const SPARK_TUNING: [&str; 11] = [
    "max-concurrent-file-group-rewrites",
    "max-file-group-size-bytes",
    "partial-progress.max-commits",
    "partial-progress.max-failed-commits",
    "rewrite-job-order",
    "use-starting-sequence-number",
    "compression-factor",
    "shuffle-partitions-per-file",
    "var-length-contribution",
    "max-output-size",
    "cache-delete-files-on-executors",
];

pub(super) const REWRITE_DATA_FILES: Procedure = Procedure {
    name: "rewrite_data_files",
    parameters: &[
        ("table", Text),
        ("strategy", Text),
        ("sort_order", Text),
        ("options", Map),
        ("where", Text),
        ("branch", Text),
    ],
    columns: &[
        ("rewritten_data_files_count", Int32),
        ("added_data_files_count", Int32),
        ("rewritten_bytes_count", Int64),
        ("failed_data_files_count", Int32),
        ("removed_delete_files_count", Int32),
    ],
    run: |call| data_files(call).boxed(),
};

pub(super) const REWRITE_POSITION_DELETE_FILES: Procedure = Procedure {
    name: "rewrite_position_delete_files",
    parameters: &[("table", Text), ("options", Map), ("where", Text)],
    columns: &[
        ("rewritten_delete_files_count", Int32),
        ("added_delete_files_count", Int32),
        ("rewritten_bytes_count", Int64),
        ("added_bytes_count", Int64),
    ],
    run: |call| position_deletes(call).boxed(),
};

pub(super) const REWRITE_MANIFESTS: Procedure = Procedure {
    name: "rewrite_manifests",
    parameters: &[("table", Text), ("use_caching", Flag), ("spec_id", Number), ("sort_by", Texts)],
    columns: &[("rewritten_manifests_count", Int32), ("added_manifests_count", Int32)],
    run: |call| manifests(call).boxed(),
};

/// Those that have not been read yet.
struct Options(BTreeMap<String, String>);

impl Options {
    fn take<T: FromStr + PartialOrd>(&mut self, key: &str, valid: RangeInclusive<T>) -> Result<Option<T>> {
        let parse = |text: String| {
            let value = text.trim().to_ascii_lowercase().parse().ok().filter(|value| valid.contains(value));
            value.ok_or_else(|| plan_datafusion_err!("the option '{key}' cannot be '{text}'"))
        };
        self.0.remove(key).map(parse).transpose()
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.take(key, false..=true)
    }

    fn refuse_the_rest(self) -> Result<()> {
        match self.0.keys().find(|key| !SPARK_TUNING.contains(&key.as_str())) {
            Some(key) => not_impl_err!("Serac does not support the option '{key}' in this procedure"),
            None => Ok(()),
        }
    }
}

async fn data_files(call: &Invocation<'_>) -> Result<Rows> {
    let mut table = call.table().await?;
    if let Some(branch) = call.arguments.text("branch") {
        table = table.on_branch(&branch);
    }
    let mut options = Options(call.arguments.map("options"));
    let optimize = Optimize { keeps_manifests: true, ..with_options(arrangement(call, &table)?, &mut options)? };
    let is_one_commit = options.flag("partial-progress.enabled")? == Some(false) && call.transaction().is_none();
    options.refuse_the_rest()?;

    let deletes_before = delete_files(&table).await?;
    let node = OperationNode::new(optimize, call.table_name()?, &table, None)?.confined_to(condition(call, &table)?);
    let report: OptimizeReport = if is_one_commit {
        let transaction = TransactionState::begin();
        let report = report_of(call.state.clone(), within(node.into(), &transaction)?).await?;
        transaction.commit(&call.state.task_ctx()).await.map(|_| report)?
    } else {
        report_of(call.state.clone(), node.into()).await?
    };
    let deletes_removed = deletes_before.difference(&delete_files(&table).await?).count() as u64;
    // A step that fails ends the call with its error.
    Ok(one_row([report.files_removed, report.files_added, report.bytes_rewritten, 0, deletes_removed]))
}

fn arrangement(call: &Invocation, table: &IcebergProvider) -> Result<Optimize> {
    let (strategy, metadata) =
        (call.arguments.text("strategy").map(|name| name.to_ascii_lowercase()), &table.planned.metadata);
    match (strategy.as_deref(), call.arguments.text("sort_order")) {
        (None | Some("sort"), Some(order)) => call.parse(&order, sort_order),
        (Some("binpack"), Some(_)) => plan_err!("the strategy binpack takes no sort_order"),
        (Some("sort"), None) if metadata.sort_fields().is_empty() && metadata.clustering()?.is_empty() => {
            plan_err!("the strategy sort needs a sort_order, since table {} has no order of its own", table.name)
        }
        (None | Some("binpack" | "sort"), None) => Ok(Optimize::default()),
        (Some(other), _) => plan_err!("unknown strategy '{other}'; expected one of: binpack, sort"),
    }
}

fn sort_order(parser: &mut SqlParser) -> Result<Optimize> {
    if parser.inner.parser.peek_nth_token_ref(1).token == Token::LParen && parser.takes("ZORDER") {
        return Ok(Optimize::default().clustered_by(parser.list(SqlParser::column_path)?));
    }
    let as_if =
        vec![Alteration::ClusterBy(vec![]), Alteration::OrderBy(parser.separated(Token::Comma, SqlParser::sort_key)?)];
    Ok(Optimize { as_if, ..Optimize::default() })
}

fn with_options(mut optimize: Optimize, options: &mut Options) -> Result<Optimize> {
    let most_bytes = i64::MAX as u64;
    if let Some(size) = options.take("target-file-size-bytes", 1..=most_bytes)? {
        optimize
            .as_if
            .push(Alteration::SetProperties([("write.target-file-size-bytes".into(), size.to_string())].into()));
    }
    optimize.criteria = Criteria {
        small_bytes: options.take("min-file-size-bytes", 0..=most_bytes)?,
        oversized_bytes: options.take("max-file-size-bytes", 1..=most_bytes)?,
        deleted_share: options.take("delete-ratio-threshold", f64::MIN_POSITIVE..=1.0)?,
        delete_files: options.take("delete-file-threshold", 0..=usize::MAX)?,
        small_files: options.take("min-input-files", 1..=usize::MAX)?,
    };
    let takes_every_file = optimize.criteria.delete_files.take_if(|count| *count == 0).is_some();
    optimize.is_full = options.flag("rewrite-all")?.unwrap_or(false) || takes_every_file;
    // Serac's commits always do that.
    options.flag("remove-dangling-deletes").map(|_| optimize)
}

async fn delete_files(table: &IcebergProvider) -> Result<HashSet<FileKey>> {
    let manifests = table.current().await?.entries_where(|manifest| manifest.holds_deletes).await?;
    Ok(manifests.iter().flat_map(|(_, entries)| entries.iter()).map(|entry| entry.file.key()).collect())
}

fn condition(call: &Invocation, table: &IcebergProvider) -> Result<Option<Expr>> {
    let Some(text) = call.arguments.text("where") else { return Ok(None) };
    let mut sql = call.parse(&text, |parser| parser.expression(0))?;
    // Spark's examples put text in double quotes here, which spares them doubling the single ones.
    each_part_of(&mut sql.expr, &mut |part| {
        if let Part::Value(value) = part
            && let ast::Expr::Identifier(name) = value
            && name.quote_style == Some('"')
            && table.columns().iter().all(|column| column.name != name.value)
        {
            *value = ast::Expr::value(ast::Value::SingleQuotedString(name.value.clone()));
        }
    })?;
    let schema = DFSchema::try_from_qualified_schema(TableReference::bare(&*table.name), &table.schema())?;
    call.state.create_logical_expr_from_sql_expr(sql, &schema).map(unnormalize_col).map(Some)
}

async fn position_deletes(call: &Invocation<'_>) -> Result<Rows> {
    let mut options = Options(call.arguments.map("options"));
    let least_files = options.take("min-input-files", 1..=usize::MAX)?.unwrap_or(2);
    let least_files = if options.flag("rewrite-all")? == Some(true) { 1 } else { least_files };
    // One commit is all the progress there is.
    options.flag("partial-progress.enabled")?;
    options.refuse_the_rest()?;
    let table = call.table().await?;
    let mut target = Target::of(&table, call.transaction()).await?;
    if let Some(condition) = condition(call, &table)? {
        target.files = files_where(condition, &table, call.state)?;
    }
    let report = rewrite_position_deletes(&target, least_files, &call.state.task_ctx()).await?;
    Ok(one_row([report.files_removed, report.files_added, report.bytes_removed, report.bytes_added]))
}

async fn manifests(call: &Invocation<'_>) -> Result<Rows> {
    call.arguments.refuse(&["sort_by"])?;
    let spec_id = call
        .arguments
        .number("spec_id")
        .map(|id| id.try_into().map_err(|_| plan_datafusion_err!("the table has no partition spec {id}")));
    let report = rewrite_manifests(&call.target().await?, spec_id.transpose()?, &call.state.task_ctx()).await?;
    Ok(one_row([report.manifests_removed, report.manifests_added]))
}
