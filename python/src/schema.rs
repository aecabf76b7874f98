//! The columns of a table or of a result.

use datafusion_serac::datafusion::arrow::datatypes::{self, SchemaRef};
use datafusion_serac::datafusion::arrow::ffi::FFI_ArrowSchema;
use datafusion_serac::sql_type_name;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::errors::raise;
use crate::fitting::field_named;

#[pyclass(frozen)]
pub(crate) struct Schema(pub(crate) SchemaRef);

#[pymethods]
impl Schema {
    #[new]
    fn new(capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        // SAFETY: a capsule of this name holds this type, and outlives the reference.
        let theirs = unsafe { capsule.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>().as_ref() };
        Ok(Self(datatypes::Schema::try_from(theirs).map_err(raise)?.into()))
    }

    /// Each with its name, its type in SQL, and whether it may be NULL.
    fn columns(&self) -> Vec<(String, String, bool)> {
        let fields = self.0.fields().iter();
        fields.map(|field| (field.name().clone(), sql_type_name(field.data_type()), field.is_nullable())).collect()
    }

    /// Some columns, each under the name of the frame's column that it is `copied` from.
    fn taken_from(&self, copied: Vec<(String, String)>) -> Self {
        let field = |(theirs, ours): (String, String)| {
            Some(field_named(self.0.fields(), &ours)?.as_ref().clone().with_name(theirs))
        };
        Self(datatypes::Schema::new(copied.into_iter().filter_map(field).collect::<Vec<_>>()).into())
    }

    fn capsule<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(self.0.as_ref()).map_err(raise)?, c"arrow_schema")
    }
}
