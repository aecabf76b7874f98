//! Adding Serac to a session, and the methods that it adds.

mod context;
mod dataframe;
mod registration;

pub use self::context::SeracContext;
pub use self::dataframe::SeracDataFrame;
pub use self::registration::{SeracSessionBuilder, register};
