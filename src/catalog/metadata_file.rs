//! The names of metadata files.

/// Longest first.
pub(super) const METADATA_ENDINGS: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];

/// A metadata file's name, in order of age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MetadataFile {
    /// Named `00003-<uuid>`, as catalogs with a server or database name them.
    pub(super) is_foreign: bool,
    pub(super) number: u64,
    pub(super) name: String,
}

impl MetadataFile {
    pub(super) fn parse(location: &str) -> Option<Self> {
        let name = location.rsplit('/').next()?;
        let stem = METADATA_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?;
        let (is_foreign, number) = match stem.strip_prefix('v') {
            Some(number) => (false, number),
            None => (true, stem.split_once('-')?.0),
        };
        Some(Self { is_foreign, number: number.parse().ok()?, name: name.into() })
    }
}

pub(super) fn version_number(metadata_location: &str) -> Option<u64> {
    MetadataFile::parse(metadata_location).map(|version| version.number)
}
