//! The columns that Hive's layout keeps in the names of folders, as in `day=2026-01-31/`.

use object_store::path::Path;
use percent_encoding::percent_decode_str;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// `repartition_by_range` adds it only to give each range a file.
const RANGE_NUMBER: &str = "_partition";

/// Each key with its value, or `None` for NULL, outermost first.
pub(crate) type FolderValues = Vec<(String, Option<String>)>;

/// Those of the folders between `start` and `file`.
pub(crate) fn folder_values(file: &Path, start: &Path) -> FolderValues {
    let mut folders: Vec<_> = file.prefix_match(start).into_iter().flatten().collect();
    folders.pop();
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = folders
        .iter()
        .filter_map(|folder| folder.as_ref().split_once('=').filter(|(key, _)| !["", RANGE_NUMBER].contains(key)));
    pairs.map(|(key, value)| (decoded(key), (value != NULL).then(|| decoded(value)))).collect()
}
