//! The metadata of an Iceberg view.

use std::collections::BTreeMap;

use datafusion::common::{Result, exec_datafusion_err, not_impl_err};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::metadata::now_ms;
use super::schema::{Field, Schema, assign_ids};

const VERSIONS_KEY: &str = "version.history.num-entries";
const USUAL_VERSIONS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ViewMetadata {
    pub(crate) view_uuid: String,
    format_version: u8,
    pub(crate) location: String,
    current_version_id: i32,
    schemas: Vec<Schema>,
    versions: Vec<ViewVersion>,
    version_log: Vec<Value>,
    #[serde(default)]
    pub(crate) properties: BTreeMap<String, String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct ViewVersion {
    version_id: i32,
    pub(crate) schema_id: i32,
    timestamp_ms: i64,
    summary: BTreeMap<String, String>,
    representations: Vec<Value>,
    /// Without one, it is the view's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) default_catalog: Option<String>,
    pub(crate) default_namespace: Vec<String>,
}

impl ViewVersion {
    /// `texts` are dialects, each with the query in it.
    pub(crate) fn new(texts: &[(&str, &str)], default_catalog: Option<String>, default_namespace: Vec<String>) -> Self {
        let summary = [("engine-name", "serac"), ("engine-version", env!("CARGO_PKG_VERSION"))];
        Self {
            timestamp_ms: now_ms(),
            summary: summary.map(|(key, value)| (key.into(), value.into())).into(),
            representations: texts
                .iter()
                .map(|(dialect, sql)| json!({"type": "sql", "sql": sql, "dialect": dialect}))
                .collect(),
            default_catalog,
            default_namespace,
            ..Self::default()
        }
    }

    /// Each dialect, with the query in it.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.representations.iter().filter_map(|own| Some((own["dialect"].as_str()?, own["sql"].as_str()?)))
    }

    pub(crate) fn text_in(&self, dialect: &str) -> Option<&str> {
        self.texts().find(|(own, _)| own.eq_ignore_ascii_case(dialect)).map(|(_, sql)| sql)
    }
}

impl ViewMetadata {
    pub(crate) fn parse(json: Value) -> Result<Self> {
        let view: Self =
            serde_json::from_value(json).map_err(|error| exec_datafusion_err!("it is no view: {error}"))?;
        if view.format_version != 1 {
            return not_impl_err!("the view has format version {}, and Serac knows only 1", view.format_version);
        }
        let version = view.versions.iter().find(|version| version.version_id == view.current_version_id);
        let is_whole = version.is_some_and(|own| view.has_schema(own.schema_id));
        is_whole.then_some(view).ok_or_else(|| exec_datafusion_err!("the view lacks its current version or columns"))
    }

    pub(crate) fn version(&self) -> &ViewVersion {
        self.versions.iter().rfind(|version| version.version_id == self.current_version_id).expect("a checked view")
    }

    fn schema(&self) -> &Schema {
        self.schemas.iter().rfind(|schema| schema.schema_id == self.version().schema_id).expect("a checked view")
    }

    pub(crate) fn fields(&self) -> &[Field] {
        &self.schema().fields
    }

    pub(crate) fn schema_json(&self) -> Value {
        json!(self.schema())
    }

    pub(crate) fn has_schema(&self, schema_id: i32) -> bool {
        self.schemas.iter().any(|schema| schema.schema_id == schema_id)
    }

    /// The id of a version that differs from this one only in its id and time.
    pub(crate) fn id_of(&self, version: &ViewVersion) -> Option<i32> {
        let as_if = |own: &ViewVersion| ViewVersion {
            version_id: own.version_id,
            timestamp_ms: own.timestamp_ms,
            ..version.clone()
        };
        self.versions.iter().find(|own| **own == as_if(own)).map(|own| own.version_id)
    }

    /// A new view, or `old` with another version. The catalog gives a new one its location.
    pub(crate) fn after(
        old: Option<&Self>,
        mut fields: Vec<Field>,
        mut version: ViewVersion,
        properties: BTreeMap<String, String>,
    ) -> Self {
        let blank = || Self { view_uuid: Uuid::new_v4().to_string(), format_version: 1, ..Self::default() };
        let mut view = old.cloned().unwrap_or_else(blank);
        assign_ids(&mut fields, &mut 0);
        version.schema_id = view
            .schemas
            .iter()
            .find(|own| own.fields == fields)
            .map(|own| own.schema_id)
            .unwrap_or_else(|| view.schemas.iter().map(|own| own.schema_id + 1).max().unwrap_or(0));
        if !view.has_schema(version.schema_id) {
            view.schemas.push(Schema { schema_id: version.schema_id, fields, ..Schema::default() });
        }
        version.version_id = view.versions.iter().map(|own| own.version_id).max().unwrap_or(0) + 1;
        view.current_version_id = version.version_id;
        view.version_log.push(json!({"timestamp-ms": version.timestamp_ms, "version-id": version.version_id}));
        view.versions.push(version);
        view.properties.remove("comment");
        view.properties.extend(properties);
        let kept = view.properties.get(VERSIONS_KEY).and_then(|count| count.parse().ok()).unwrap_or(USUAL_VERSIONS);
        view.versions.drain(..view.versions.len().saturating_sub(kept.max(1)));
        let is_kept = |entry: &Value| view.versions.iter().any(|own| entry["version-id"] == own.version_id);
        view.version_log.drain(..view.version_log.iter().rposition(|entry| !is_kept(entry)).map_or(0, |last| last + 1));
        view
    }

    /// Whether the two say the same, whatever their histories.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let said = |view: &Self| {
            let ViewVersion { representations, default_catalog, default_namespace, .. } = view.version().clone();
            (representations, default_catalog, default_namespace, view.fields().to_vec(), view.properties.clone())
        };
        said(self) == said(other)
    }
}
