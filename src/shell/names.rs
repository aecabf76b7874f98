//! The names that a statement can use, for completion and for suggestions.

use datafusion::common::TableReference;
use datafusion::common::utils::datafusion_strsim::levenshtein;
use datafusion::common::utils::quote_identifier;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

const KEYWORDS: &str = "ADD ALTER ANALYZE AND AS BEGIN BETWEEN BIGINT BOOLEAN BRANCH BY CALL CASE CAST CATALOG CLUSTER
    COLUMN COMMIT COPY CREATE DATE DECIMAL DEFAULT DELETE DESC DESCRIBE DISTINCT DOUBLE DROP DRY ELSE END ERASE EVOLUTION
    EXISTS EXPLAIN EXTERNAL FIELD FROM FULL GROUP HAVING HELP HOURS ICEBERG IN INSERT INT INTO IS JOIN LEFT LIKE LIMIT
    LOCATION MATCHED MERGE NOT NULL OF ON OPTIMIZE OR ORDER ORDERED OVERWRITE PARTITION PARTITIONED PURGE RENAME REPLACE
    RESTORE RETAIN ROLLBACK RUN SCHEMA SELECT SET SHOW SOURCE STORED TABLE TABLES TAG TBLPROPERTIES TEXT THEN TIMESTAMP
    TO TRUNCATE UNION UNSET UPDATE USING VACUUM VALUES VERSION VIEW WHEN WHERE WITH WRITE ZORDER";

pub(super) fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split_whitespace()
}

/// Without those that only plans call.
pub(super) fn functions(context: &SessionContext) -> Vec<String> {
    let state = context.state();
    let scalars = state.scalar_functions().iter().map(|(name, own)| (name, own.documentation()));
    let windows = state.window_functions().iter().map(|(name, own)| (name, own.documentation()));
    let listed = scalars.chain(windows).filter(|(_, text)| text.is_none_or(|text| text.doc_section.include));
    listed
        .map(|(name, _)| name)
        .chain(state.aggregate_functions().keys())
        .chain(state.table_functions().keys())
        .cloned()
        .collect()
}

/// Those of the default schema.
pub(super) fn tables(context: &SessionContext) -> Vec<String> {
    context.state().schema_for_ref(TableReference::bare("")).map(|schema| schema.table_names()).unwrap_or_default()
}

/// Those of the tables that `sql` mentions.
pub(super) async fn columns(context: &SessionContext, sql: &str) -> Vec<String> {
    let (sql, mut columns) = (sql.to_lowercase(), Vec::new());
    for name in tables(context).into_iter().filter(|name| sql.contains(&name.to_lowercase())) {
        if let Ok(table) = context.table_provider(TableReference::bare(name)).await {
            columns.extend(table.schema().fields().iter().map(|field| field.name().clone()));
        }
    }
    columns
}

pub(super) fn as_sql(name: &str) -> String {
    quote_identifier(name).into()
}

/// The name that `typed` is most likely a slip for.
pub(super) fn nearest<T: AsRef<str>>(typed: &str, names: impl IntoIterator<Item = T>) -> Option<T> {
    let distance = |name: &T| {
        let [typed, name] = [typed, name.as_ref()].map(str::to_lowercase);
        // Two letters that have changed places are one slip.
        let is_swap = typed.chars().sorted().eq(name.chars().sorted());
        levenshtein(&typed, &name).saturating_sub(usize::from(is_swap))
    };
    names.into_iter().min_by_key(distance).filter(|name| {
        distance(name) <= if typed.len() < 6 { usize::from(typed.len() > 2) } else { 2 } && name.as_ref() != typed
    })
}

/// Such text is neither saved nor shown again.
pub(super) fn may_hold_secret(sql: &str) -> bool {
    let sql = sql.to_lowercase();
    let words = ["secret", "token", "password", "credential", "authorization", "-key", "_key'", "postgresql"];
    sql.contains('\'')
        && (words.iter().any(|word| sql.contains(word)) || (sql.contains("catalog") && sql.contains("with")))
}
