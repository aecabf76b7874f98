//! The table features that Serac refuses.

use datafusion::common::{Result, not_impl_err};

use super::file_format::FileFormat;
use super::manifest::writable_partition_types;
use super::metadata::{NEWEST_FORMAT_VERSION, SortField, TableMetadata};
use super::properties;
use super::properties::RowLevelKind;
use super::transform::Transform;

impl TableMetadata {
    /// The one gate for features that reading depends on.
    pub(crate) fn check_readable(&self) -> Result<()> {
        let snapshot_key = self.snapshot().is_some_and(|snapshot| snapshot.other.contains_key("key-id"));
        if snapshot_key || self.property(properties::ENCRYPTION_KEY_ID).is_some() {
            return not_impl_err!("the table is encrypted, and Serac does not support encryption");
        }
        self.schema().validate(NEWEST_FORMAT_VERSION)
    }

    /// The one gate for features that writing depends on.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.check_readable()?;
        for spec in &self.partition_specs {
            writable_partition_types(self, spec)?;
        }
        let is_unknown =
            |field: &&SortField| matches!(field.transform, Transform::Unknown(_)) || !field.source_ids.is_empty();
        if let Some(field) = self.sort_fields().iter().find(is_unknown) {
            return not_impl_err!("the sort order has the unsupported transform '{}'", field.transform);
        }
        self.validate_properties()
    }

    pub(super) fn validate_properties(&self) -> Result<()> {
        for key in ["write.format.default", "write.delete.format.default"] {
            if let Some(format) = self.property(key).filter(|format| !format.eq_ignore_ascii_case("parquet")) {
                return not_impl_err!(
                    "the table property '{key}' asks for {format} files, and Serac writes only Parquet"
                );
            }
        }
        for statement in RowLevelKind::ALL {
            self.row_level_mode(statement)?;
            self.is_serializable(statement)?;
        }
        self.target_file_size()?;
        self.shuffles_writes()?;
        self.gzips_metadata()?;
        self.previous_versions_kept()?;
        self.deletes_old_metadata()?;
        self.commit_retries()?;
        self.retention()?;
        self.manifest_merging()?;
        self.flag("gc.enabled", true)?;
        self.rewrite_threshold()?;
        self.curve()?;
        self.curve_ranges()?;
        self.check_no_curve_beside_queries()?;
        self.step_size()?;
        self.name_mapping()?;
        FileFormat::for_data(self, false, &self.clustering()?).map(drop)
    }
}
