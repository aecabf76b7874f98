//! The native half of the Python package. It runs statements and moves Arrow data; `datafusion_serac/` has the API.

mod c_stream;
mod call;
mod catalog;
mod errors;
mod fitting;
mod frames;
mod inserts;
mod parameters;
mod process;
mod rows;
mod schema;
mod session;
mod statements;
mod table;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyfunction]
fn run_shell(py: Python, arguments: Vec<OsString>) -> bool {
    py.detach(|| datafusion_serac::shell::run_with(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::catalog::{configured_names, configured_properties};
    #[pymodule_export]
    use super::rows::{RowReader, Rows};
    #[pymodule_export]
    use super::run_shell;
    #[pymodule_export]
    use super::schema::Schema;
    #[pymodule_export]
    use super::session::Session;
    #[pymodule_export]
    use super::statements::check_fragment;
    #[pymodule_export]
    use super::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
