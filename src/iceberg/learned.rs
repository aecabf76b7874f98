//! What a table keeps of the queries that it is clustered for, and its tree of cuts.
//!
//! Both only say where rows go. So whatever is missing, damaged or out of date in them is passed over.

use std::collections::HashMap;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::datum::{default_json, default_value};
use super::metadata::TableMetadata;
use super::properties::{CLUSTER_CURVE, CLUSTER_CUTS, CLUSTER_FIELD_IDS, CLUSTER_QUERIES, CLUSTER_RANGES, HAD_VALUES};
use super::schema::{FieldId, FieldPath};
use super::transform::Transform;
use crate::layout::{Cut, Edge, Filter, MAX_DIMENSIONS, Query, ValueSet, Workload};

const MOST_QUERIES: usize = 400;
const MOST_BYTES: usize = 24 << 10;
const LONGEST_CUT_CHARS: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Learned {
    /// The most useful first.
    pub(crate) columns: Vec<FieldPath>,
    pub(crate) workload: Workload,
    /// It tells the files that were arranged for this log from others.
    pub(crate) id: u32,
    /// The share of the rows that the queries would have read, had the table been arranged for them when it learned.
    pub(crate) expected: Option<f32>,
}

/// An edge: a value in Iceberg's JSON form, and 1 if it lies after that.
type StoredEdge = (Value, u8);

#[derive(Serialize, Deserialize)]
struct StoredQueries {
    id: u32,
    columns: Vec<FieldId>,
    expected: Option<f32>,
    filters: Vec<StoredFilter>,
    /// A weight, and for each term the numbers of its filters.
    queries: Vec<(f32, Vec<Vec<usize>>)>,
}

/// The place of its column in `columns`, its edges, their shares in ten-thousandths, and its width.
#[derive(Serialize, Deserialize)]
struct StoredFilter(usize, Option<Vec<StoredEdge>>, Vec<u16>, f32);

const SHARE_UNITS: f32 = 10_000.0;

impl TableMetadata {
    pub(crate) fn learned(&self) -> Option<Learned> {
        let stored = self.stored_queries()?;
        let paths = stored.columns.iter().map(|id| self.schema().path_of(*id)).collect_vec();
        let paths =
            paths.into_iter().map(|path| path.filter(|path| path.field.field_type.is_primitive())).collect_vec();
        let filter = |StoredFilter(column, edges, shares, width): &StoredFilter| {
            let path = paths.get(*column)?.as_ref()?;
            let edges = edges.as_ref().and_then(|edges| edges.iter().map(|edge| read_edge(edge, path)).collect());
            let shares = shares.iter().map(|share| f32::from(*share) / SHARE_UNITS).collect();
            Some(Filter { column: *column, values: edges.map(ValueSet), shares, width: width.clamp(0.0, 1.0) })
        };
        let filters = stored.filters.iter().map(filter).collect_vec();
        let term = |numbers: &Vec<usize>| numbers.iter().filter_map(|at| filters.get(*at)?.clone()).collect();
        let queries = stored.queries.iter().filter(|(weight, _)| weight.is_normal() && *weight > 0.0);
        let queries =
            queries.map(|(weight, terms)| Query { weight: (*weight).into(), terms: terms.iter().map(term).collect() });
        let workload = Workload(queries.collect()).on_columns(&paths.iter().positions(Option::is_some).collect_vec());
        let columns = paths.into_iter().flatten().collect_vec();
        let workload = self.after_buckets(workload, &columns);
        (!columns.is_empty()).then_some(Learned { columns, workload, id: stored.id, expected: stored.expected })
    }

    /// Without what the table's bucket partitions skip already, which no bounds show.
    pub(crate) fn after_buckets(&self, workload: Workload, columns: &[FieldPath]) -> Workload {
        self.spec().fields.iter().fold(workload, |workload, field| {
            match (&field.transform, columns.iter().position(|path| path.field.id == field.source_id)) {
                (Transform::Bucket(count @ 1..), Some(column)) => workload.in_a_bucket(column, *count as usize),
                _ => workload,
            }
        })
    }

    /// A release without `CLUSTER BY AUTO` may have changed the columns since.
    fn stored_queries(&self) -> Option<StoredQueries> {
        let stored: StoredQueries = self.stored(CLUSTER_QUERIES)?;
        (self.property(CLUSTER_FIELD_IDS) == Some(&field_ids(&stored.columns))).then_some(stored)
    }

    pub(super) fn has_learned(&self) -> bool {
        self.stored_queries().is_some()
    }

    fn stored<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.json_property(key).ok()?
    }

    /// The stored cuts on these columns, which they name by their places.
    pub(crate) fn cuts(&self, columns: &[FieldPath]) -> Option<Cut> {
        self.stored::<Cut<StoredEdge>>(CLUSTER_CUTS)?.map(&|id, edge| {
            let (at, path) = columns.iter().find_position(|path| path.field.id as usize == id)?;
            Some((at, read_edge(edge, path)?))
        })
    }

    pub(crate) fn set_cuts(&mut self, cuts: &Cut, columns: &[FieldPath]) {
        let stored = cuts.map(&|at, edge| {
            let (mut value, is_after) = stored_edge(edge, &columns[at])?;
            if let Value::String(text) = &mut value {
                *text = text.chars().take(LONGEST_CUT_CHARS).collect();
            }
            Some((columns[at].field.id as usize, (value, is_after)))
        });
        self.properties.extend(stored.map(|stored| (CLUSTER_CUTS.into(), text_of(&stored))));
        self.properties.insert(HAD_VALUES.into(), "true".into());
    }

    pub(super) fn set_learned(&mut self, learned: &Learned) -> Result<()> {
        if let Some(gone) = learned.columns.iter().find(|path| self.schema().path_of(path.field.id).is_none()) {
            return plan_err!("column \"{}\" was dropped while the log was being read", gone.name());
        }
        let counts = std::iter::successors(Some(MOST_QUERIES), |count| (*count > 1).then_some(count * 3 / 4));
        let texts = counts.map(|count| text_of(&stored_queries(learned, &learned.workload.thinned(count))));
        let text = texts.find_or_last(|text| text.len() <= MOST_BYTES).unwrap_or_default();
        let ids = field_ids(&learned.columns.iter().map(|path| path.field.id).collect_vec());
        self.forget_learned();
        self.properties.retain(|key, _| key != CLUSTER_CURVE && key != CLUSTER_RANGES);
        let entries = [(CLUSTER_QUERIES, text), (CLUSTER_FIELD_IDS, ids), (HAD_VALUES, "true".into())];
        self.properties.extend(entries.map(|(key, value)| (key.into(), value)));
        Ok(())
    }

    pub(super) fn forget_learned(&mut self) {
        self.properties.retain(|key, _| key != CLUSTER_QUERIES && key != CLUSTER_CUTS);
    }

    /// Whether this metadata file, or an earlier one, has values of rows or of queries.
    pub(crate) fn has_had_values(&self) -> bool {
        [HAD_VALUES, CLUSTER_CUTS].iter().any(|key| self.properties.contains_key(*key))
    }

    /// Any value may be that of an erased row, or of an earlier version of one. The filters keep their shares.
    pub(super) fn forget_values(&mut self) {
        let mut stored = self.stored_queries();
        stored.iter_mut().flat_map(|stored| &mut stored.filters).for_each(|filter| filter.1 = None);
        self.forget_learned();
        self.properties.remove(HAD_VALUES);
        self.properties.extend(stored.map(|stored| (CLUSTER_QUERIES.into(), text_of(&stored))));
    }

    pub(super) fn check_no_curve_beside_queries(&self) -> Result<()> {
        match [CLUSTER_CURVE, CLUSTER_RANGES].into_iter().find(|key| self.property(key).is_some()) {
            Some(key) if self.has_learned() => {
                plan_err!("'{key}' does not go with CLUSTER BY AUTO; name the clustering columns first")
            }
            _ => Ok(()),
        }
    }
}

/// The first columns are the table's plain clustering too, which it falls back on.
fn field_ids(columns: &[FieldId]) -> String {
    columns.iter().take(MAX_DIMENSIONS).join(",")
}

fn stored_queries(learned: &Learned, workload: &Workload) -> StoredQueries {
    let (mut filters, mut numbers, total) = (vec![], HashMap::new(), workload.weight());
    let mut number = |Filter { column, values, shares, width }: &Filter| {
        let edges =
            |values: &ValueSet| values.0.iter().map(|edge| stored_edge(edge, &learned.columns[*column])).collect();
        let shares = shares.iter().map(|share| (share * SHARE_UNITS).round() as u16).collect();
        let filter = StoredFilter(*column, values.as_ref().and_then(edges), shares, *width);
        *numbers.entry(text_of(&filter)).or_insert_with(|| {
            filters.push(filter);
            filters.len() - 1
        })
    };
    let query = |query: &Query| {
        // In few digits.
        let weight = (query.weight / total * 1e5).ceil() as f32;
        (weight, query.terms.iter().map(|term| term.iter().map(&mut number).collect()).collect())
    };
    let queries = workload.0.iter().map(query).collect();
    let columns = learned.columns.iter().map(|path| path.field.id).collect();
    StoredQueries { id: learned.id, columns, expected: learned.expected, filters, queries }
}

fn stored_edge(edge: &Edge, path: &FieldPath) -> Option<StoredEdge> {
    Some((default_json(&edge.value, &path.field.field_type).ok()?.unwrap_or_default(), edge.is_after.into()))
}

fn read_edge((json, is_after): &StoredEdge, path: &FieldPath) -> Option<Edge> {
    let value = default_value(Some(json), &path.field.field_type, path.field.to_arrow().data_type()).ok()?;
    Some(Edge { value, is_after: *is_after != 0 })
}

fn text_of(stored: &impl Serialize) -> String {
    serde_json::to_string(stored).expect("it has no map, whose keys could fail")
}
