//! The names of the two public enums.

use datafusion::common::Result;
use datafusion_serac::{RowLevelOperationMode, StatisticsType};

use super::inputs::assert_mentions;

#[test]
fn statistics_types_round_trip_in_any_case() -> Result<()> {
    assert_eq!(StatisticsType::ALL, [StatisticsType::Map, StatisticsType::Sketch, StatisticsType::Auto]);
    for (value, name) in StatisticsType::ALL.into_iter().zip(["map", "sketch", "auto"]) {
        assert_eq!(value.to_string(), name);
        assert_eq!(name.parse::<StatisticsType>()?, value);
        assert_eq!(name.to_uppercase().parse::<StatisticsType>()?, value);
    }
    Ok(())
}

#[test]
fn modes_round_trip_in_any_case() -> Result<()> {
    assert_eq!(RowLevelOperationMode::ALL, [RowLevelOperationMode::CopyOnWrite, RowLevelOperationMode::MergeOnRead]);
    for (mode, name) in RowLevelOperationMode::ALL.into_iter().zip(["copy-on-write", "merge-on-read"]) {
        assert_eq!((mode.mode_name(), mode.to_string().as_str()), (name, name));
        assert_eq!(name.parse::<RowLevelOperationMode>()?, mode);
        assert_eq!(RowLevelOperationMode::from_name(&name.to_uppercase())?, mode);
    }
    Ok(())
}

#[test]
fn an_unknown_name_lists_the_known_ones() {
    assert_mentions("histogram".parse::<StatisticsType>(), "'histogram'; expected one of: map, sketch, auto");
    for name in ["auto", "copy_on_write", ""] {
        let words = format!("'{name}'; expected one of: copy-on-write, merge-on-read");
        assert_mentions(RowLevelOperationMode::from_name(name), &words);
    }
}
