//! Views: temporary ones, and those that a catalog stores as text.

mod creation;
mod dropping;
mod over_files;
mod reading;
mod spark_dialect;

pub(super) use self::creation::CreateView;
pub(super) use self::dropping::{Dependents, drop_view};
pub(crate) use self::reading::plan_stored_view;
