//! What can be shown of one table or view.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::common::{ResolvedTableReference, Result, ScalarValue, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::{LogicalPlanBuilder, TableType};
use datafusion::prelude::{DataFrame, cast, coalesce, col, lit};
use futures::TryStreamExt;
use itertools::Itertools;

use super::texts::texts;
use crate::catalog::TableName;
use crate::iceberg::{Field, TableMetadata, Transform};
use crate::planner::{IcebergNamespace, remember_tables};
use crate::scan::{IcebergProvider, MetadataKind, MetadataTable};
use crate::sql::time_travel::table_named;
use crate::sql::types::sql_type_name;
use crate::storage::is_secret;
use crate::transaction::in_session;

pub(in crate::sql) enum Aspect {
    /// `DESCRIBE`
    Columns,
    /// `SHOW COLUMNS`
    ColumnList,
    Extended,
    Definition,
    Properties(Option<String>),
    Partitions,
    History,
    Detail,
}

struct Column {
    name: String,
    of: String,
    is_nullable: bool,
    comment: Option<String>,
}

struct Subject {
    name: ResolvedTableReference,
    table: Arc<dyn TableProvider>,
    iceberg: Option<IcebergProvider>,
    columns: Vec<Column>,
    properties: BTreeMap<String, String>,
}

fn columns_of(schema: &Schema) -> Vec<Column> {
    let fields = schema.fields().iter();
    fields
        .map(|own| Column {
            name: own.name().clone(),
            of: sql_type_name(own.data_type()),
            is_nullable: own.is_nullable(),
            comment: None,
        })
        .collect()
}

fn yes_or_no(is_so: bool) -> String {
    if is_so { "YES" } else { "NO" }.into()
}

fn described(columns: Vec<Column>) -> Result<RecordBatch> {
    texts(
        ["column_name", "data_type", "is_nullable"],
        columns.into_iter().map(|own| [own.name, own.of, yes_or_no(own.is_nullable)]),
    )
}

/// `DESCRIBE` of a query or a file.
pub(in crate::sql) fn describe_columns(schema: &Schema) -> Result<RecordBatch> {
    described(columns_of(schema))
}

impl Subject {
    async fn open(state: &SessionState, written: TableReference) -> Result<Self> {
        let (table, defaults) = (table_named(state, &written).await?, &state.config_options().catalog);
        let iceberg = table.downcast_ref().map(|table| in_session(table, state.config_options()));
        let (mut columns, mut properties) = (columns_of(&table.schema()), BTreeMap::new());
        let mut fields: Vec<Field> = vec![];
        if let Some(table) = &iceberg {
            (fields, properties) = (table.columns().to_vec(), table.planned.metadata.shown_properties());
            columns.iter_mut().zip(&fields).for_each(|(column, field)| column.of = field.field_type.to_sql());
        } else if let Ok(schema) = state.schema_for_ref(written.clone())
            && let Some(namespace) =
                schema.downcast_ref::<IcebergNamespace>().filter(|own| !own.is_temporary(written.table()))
            && let Some(views) = namespace.catalog.views().filter(|_| !table.is::<MetadataTable>())
            && let Some(view) = views.find_view(&TableName::new(&namespace.name, written.table())).await?
        {
            (fields, properties) = (view.metadata.fields().to_vec(), view.metadata.properties.clone());
            properties.iter_mut().filter(|(key, _)| is_secret(key)).for_each(|(_, value)| *value = "***".into());
        }
        columns.iter_mut().zip(fields).for_each(|(column, field)| column.comment = field.doc);
        let name = written.resolve(&defaults.default_catalog, &defaults.default_schema);
        Ok(Self { name, table, iceberg, columns, properties })
    }

    fn iceberg(&self) -> Result<&IcebergProvider> {
        self.iceberg.as_ref().map_or_else(|| plan_err!("{} is not an Iceberg table", self.name), Ok)
    }

    fn metadata_table(&self, state: &SessionState, kind: MetadataKind) -> Result<DataFrame> {
        let table = provider_as_source(Arc::new(MetadataTable::new(self.iceberg()?.clone(), kind)));
        Ok(DataFrame::new(state.clone(), LogicalPlanBuilder::scan("metadata", table, None)?.build()?))
    }

    /// As Spark lays it out: the columns, an empty row, and then sections with a heading each.
    fn extended(self) -> Result<RecordBatch> {
        let mut rows = Vec::from_iter(
            self.columns.iter().map(|own| [Some(own.name.clone()), Some(lower_keywords(&own.of)), own.comment.clone()]),
        );
        let mut section = |title: &str, pairs: Vec<(String, String)>| {
            let heading = [(String::new(), String::new()), (format!("# {title}"), String::new())];
            let all = heading.into_iter().filter(|_| !pairs.is_empty()).chain(pairs.clone());
            rows.extend(all.map(|(name, value)| [Some(name), Some(value), Some(String::new())]));
        };
        let metadata = self.iceberg.as_ref().map(|table| &table.planned.metadata);
        let numbered = |word: &str, terms: Vec<String>| {
            terms.into_iter().enumerate().map(|(at, term)| (format!("{word} {at}"), term)).collect()
        };
        section("Partitioning", numbered("Part", metadata.map(|own| partition_terms(own)).unwrap_or_default()));
        section("Clustering", numbered("Column", metadata.map(|own| clustering_terms(own)).unwrap_or_default()));
        let is_view = self.table.table_type() == TableType::View;
        let details = [
            ("Name", Some(self.name.to_string())),
            ("Type", Some(if is_view { "VIEW" } else { "MANAGED" }.into())),
            ("Comment", self.properties.get("comment").cloned()),
            ("Location", metadata.map(|own| own.location.clone())),
            ("Provider", metadata.map(|_| "iceberg".into())),
            ("View Text", self.table.get_table_definition().filter(|_| is_view).map(String::from)),
            (
                "Table Properties",
                Some(format!("[{}]", self.properties.iter().map(|(key, value)| format!("{key}={value}")).join(","))),
            ),
        ];
        section(
            "Detailed Table Information",
            details.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
        );
        texts(["col_name", "data_type", "comment"], rows)
    }

    async fn partitions(&self, state: &SessionState) -> Result<RecordBatch> {
        let rows = self.metadata_table(state, MetadataKind::Partitions)?;
        if rows.schema().field_with_unqualified_name("partition").is_err() {
            return plan_err!("table {} is not partitioned", self.name);
        }
        let rows = collected(rows.filter(col("file_count").gt(lit(0)))?.select_columns(&["partition"])?).await?;
        let (values, specs) = (rows.column(0).as_struct(), &self.iceberg()?.planned.metadata.partition_specs);
        let shown = |row: usize| {
            let part = |(field, column): (&FieldRef, &ArrayRef)| {
                let own = specs.iter().flat_map(|spec| &spec.fields).find(|own| own.name == *field.name());
                let text = array_value_to_string(column, row)?;
                let text = if column.is_null(row) {
                    "null".into()
                } else {
                    own.map_or(text.clone(), |own| readable(&own.transform, text))
                };
                Ok(format!("{}={text}", field.name()))
            };
            values
                .fields()
                .iter()
                .zip(values.columns())
                .map(part)
                .collect::<Result<Vec<_>>>()
                .map(|parts| [parts.join("/")])
        };
        texts(["partition"], (0..rows.num_rows()).map(shown).collect::<Result<Vec<_>>>()?.into_iter().sorted())
    }

    async fn detail(&self, state: &SessionState) -> Result<RecordBatch> {
        let metadata = &self.iceberg()?.planned.metadata;
        let totals = vec![count(lit(1)).alias("files"), sum(col("file_size_in_bytes")).alias("bytes")];
        let time = ScalarValue::TimestampMicrosecond(
            Some(metadata.last_updated_ms.saturating_mul(1000)),
            Some("+00:00".into()),
        );
        let list = |terms: Vec<String>| {
            lit(ScalarValue::List(ScalarValue::new_list_nullable(
                &terms.into_iter().map(Into::into).collect_vec(),
                &DataType::Utf8,
            )))
        };
        let columns = [
            ("format", lit("iceberg")),
            ("id", lit(ScalarValue::Utf8(metadata.table_uuid.clone()))),
            ("name", lit(self.name.to_string())),
            ("description", lit(ScalarValue::Utf8(self.properties.get("comment").cloned()))),
            ("location", lit(&metadata.location)),
            ("last_modified", lit(time)),
            ("partition_columns", list(partition_terms(metadata))),
            ("clustering_columns", list(clustering_terms(metadata))),
            ("num_files", col("files")),
            ("size_in_bytes", coalesce(vec![col("bytes"), lit(0i64)])),
            ("format_version", cast(lit(metadata.format_version), DataType::Int32)),
        ];
        let files = self.metadata_table(state, MetadataKind::DataFiles)?.aggregate(vec![], totals)?;
        collected(files.select(columns.map(|(name, value)| value.alias(name)))?).await
    }
}

impl Aspect {
    pub(super) async fn of(self, state: &SessionState, name: TableReference) -> Result<RecordBatch> {
        let mut own_state = state.clone();
        let _opened = remember_tables(&mut own_state);
        let subject = Subject::open(&own_state, name).await?;
        let [catalog, schema, table] =
            [&subject.name.catalog, &subject.name.schema, &subject.name.table].map(ToString::to_string);
        match self {
            Self::Columns => described(subject.columns),
            Self::ColumnList => {
                let row = |own: Column| {
                    [catalog.clone(), schema.clone(), table.clone(), own.name, own.of, yes_or_no(own.is_nullable)]
                };
                let names = ["table_catalog", "table_schema", "table_name", "column_name", "data_type", "is_nullable"];
                texts(names, subject.columns.into_iter().map(row))
            }
            Self::Extended => subject.extended(),
            Self::Definition => {
                let row =
                    [Some(catalog), Some(schema), Some(table), subject.table.get_table_definition().map(String::from)];
                texts(["table_catalog", "table_schema", "table_name", "definition"], [row])
            }
            Self::Properties(Some(key)) => {
                texts(["key", "value"], [[Some(key.clone()), subject.properties.get(&key).cloned()]])
            }
            Self::Properties(None) => texts(["key", "value"], subject.properties.into_iter().map(<[_; 2]>::from)),
            Self::Partitions => subject.partitions(state).await,
            Self::Detail => subject.detail(state).await,
            Self::History => {
                let snapshots = collected(subject.metadata_table(state, MetadataKind::Snapshots)?).await?;
                let newest_first = UInt64Array::from_iter_values((0..snapshots.num_rows() as u64).rev());
                Ok(take_record_batch(&snapshots, &newest_first)?)
            }
        }
    }
}

async fn collected(rows: DataFrame) -> Result<RecordBatch> {
    let batches = rows.execute_stream().await?;
    Ok(concat_batches(&batches.schema(), &batches.try_collect::<Vec<_>>().await?)?)
}

fn partition_terms(metadata: &TableMetadata) -> Vec<String> {
    let in_use = metadata.spec().fields.iter().filter(|field| field.transform != Transform::Void);
    in_use.map(|field| metadata.term(field.source_id, &field.transform)).collect()
}

fn clustering_terms(metadata: &TableMetadata) -> Vec<String> {
    metadata
        .clustering()
        .unwrap_or_default()
        .iter()
        .map(|path| metadata.term(path.field.id, &Transform::Identity))
        .collect()
}

/// Years, months, days and hours are stored as counts since 1970.
fn readable(transform: &Transform, value: String) -> String {
    let Ok(count) = value.parse::<i64>() else { return value };
    let time = |seconds: i64, pattern| {
        chrono::DateTime::from_timestamp(seconds, 0).map_or(value.clone(), |time| time.format(pattern).to_string())
    };
    match transform {
        Transform::Year => (1970 + count).to_string(),
        Transform::Month => format!("{}-{:02}", 1970 + count.div_euclid(12), count.rem_euclid(12) + 1),
        Transform::Day => time(count * 86_400, "%Y-%m-%d"),
        Transform::Hour => time(count * 3_600, "%Y-%m-%d-%H"),
        _ => value,
    }
}

/// Names in quotes keep their letter case.
fn lower_keywords(of: &str) -> String {
    of.split('"').enumerate().map(|(at, part)| if at % 2 == 0 { part.to_lowercase() } else { part.into() }).join("\"")
}
