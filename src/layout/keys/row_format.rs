//! Arrow's row format, with a converter that can be sent to another process.

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug)]
pub(crate) struct RowFormat {
    pub(crate) types: Vec<DataType>,
    pub(crate) options: Vec<SortOptions>,
    pub(crate) converter: RowConverter,
}

impl RowFormat {
    pub(crate) fn new(fields: impl IntoIterator<Item = (DataType, SortOptions)>) -> Result<Self, ArrowError> {
        let (types, options): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let fields = types.iter().zip(&options).map(|(of, options)| SortField::new_with_options(of.clone(), *options));
        Ok(Self { converter: RowConverter::new(fields.collect())?, types, options })
    }
}

impl Serialize for RowFormat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = self.types.iter().zip(&self.options);
        serializer.collect_seq(fields.map(|(of, options)| (of.to_string(), options.descending, options.nulls_first)))
    }
}

impl<'de> Deserialize<'de> for RowFormat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let field = |(of, descending, nulls_first): (String, _, _)| {
            of.parse().map(|of| (of, SortOptions::new(descending, nulls_first)))
        };
        let fields: Result<Vec<_>, _> = Vec::deserialize(deserializer)?.into_iter().map(field).try_collect();
        fields.and_then(Self::new).map_err(D::Error::custom)
    }
}
