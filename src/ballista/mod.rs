//! Running statements on an Apache DataFusion Ballista cluster.
//!
//! The client, the scheduler and every executor each need their call, and the same version of Serac.
//!
//! ```
//! use datafusion_serac::SeracContext;
//! use datafusion_serac::datafusion::execution::SessionStateBuilder;
//! use datafusion_serac::datafusion::prelude::SessionContext;
//!
//! # fn main() -> datafusion_serac::datafusion::error::Result<()> {
//! let builder = SessionStateBuilder::new().with_default_features();
//! let builder = datafusion_serac::ballista::add_to_client(builder, "df://localhost:50050")?;
//! let context = SessionContext::new_with_state(builder.build());
//! context.register_warehouse("lake", "/mnt/shared/warehouse")?;
//! # Ok(())
//! # }
//! ```

mod ballista_exec;
mod client;
mod client_input;
mod codec;
mod engine;
mod errors;
mod functions;
mod jobs;
mod placement;
mod repeatable;
mod report;
mod round_trip;
mod scheduler;
mod servers;
mod shipping;
mod staging;
mod task;
mod ticket;
mod work;

pub use self::client::add_to_client;
pub use self::servers::{add_to_executor, add_to_scheduler};
