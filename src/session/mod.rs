//! Adding Serac to a session, and the methods that it adds.

mod context;
mod dataframe;
mod registration;

pub use context::SeracContext;
pub use dataframe::SeracDataFrame;
pub use registration::{SeracSessionBuilder, register};
