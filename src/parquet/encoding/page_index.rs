//! From the pages' bounds to the chunk's, and to its column index.

use datafusion::common::Result;
use datafusion::parquet::basic::{BoundaryOrder, Type as Physical};
use datafusion::parquet::file::metadata::ColumnIndexBuilder;
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use itertools::Itertools;

use super::values::{Bounds, Values};

pub(super) struct PageSummary {
    pub(super) rows: usize,
    pub(super) nulls: usize,
    pub(super) bounds: Option<Bounds>,
}

pub(super) fn chunk_bounds(pages: &[PageSummary], values: &dyn Values) -> Option<Bounds> {
    let side = |side: usize| pages.iter().filter_map(move |page| Some(&page.bounds.as_ref()?[side]));
    Some([side(0).min_by(|a, b| values.compare(a, b))?.clone(), side(1).max_by(|a, b| values.compare(a, b))?.clone()])
}

/// `None` if a page holds only NaN, which an index cannot describe.
pub(super) fn column_index(
    pages: &[PageSummary],
    values: &dyn Values,
    physical: Physical,
    most_bytes: Option<usize>,
) -> Result<Option<ColumnIndexMetaData>> {
    if pages.iter().any(|page| page.bounds.is_none() && page.nulls < page.rows) {
        return Ok(None);
    }
    let bounds = pages.iter().map(|page| Some(values.shorten(page.bounds.as_ref()?, most_bytes))).collect_vec();
    let steps = bounds
        .iter()
        .flatten()
        .tuple_windows()
        .flat_map(|(a, b)| [0, 1].map(|side| values.compare(&a[side], &b[side])));
    let mut index = ColumnIndexBuilder::new(physical);
    index.set_boundary_order(match steps.filter(|step| step.is_ne()).all_equal_value() {
        Ok(step) if step.is_gt() => BoundaryOrder::DESCENDING,
        Ok(_) | Err(itertools::AllEqualValueError(None)) => BoundaryOrder::ASCENDING,
        Err(_) => BoundaryOrder::UNORDERED,
    });
    for (page, bounds) in pages.iter().zip(bounds) {
        let [least, greatest] = bounds.unwrap_or_default();
        index.append(page.nulls == page.rows, least, greatest, page.nulls as i64);
    }
    Ok(Some(index.build()?))
}
