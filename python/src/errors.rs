//! Errors, as the exceptions of `errors.py` and back.

use datafusion_serac::ErrorKind;
use datafusion_serac::datafusion::error::DataFusionError;
use datafusion_serac::shell::message_of;
use pyo3::prelude::*;

pub(crate) fn raise(error: impl Into<DataFusionError>) -> PyErr {
    let error = error.into();
    let mut message = message_of(&error);
    if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        message += "; connect with a higher memory_limit";
    }
    exception(ErrorKind::of(&error), message)
}

pub(crate) fn exception(kind: ErrorKind, message: impl Into<String>) -> PyErr {
    let make = |py: Python| {
        let class = py.import("datafusion_serac.errors")?.getattr(format!("{kind:?}Error"))?;
        Ok(PyErr::from_value(class.call1((message.into(),))?))
    };
    Python::attach(make).unwrap_or_else(|error| error)
}

pub(crate) fn from_exception(exception: &Bound<PyAny>) -> DataFusionError {
    let kind = exception.getattr("kind").and_then(|kind| kind.extract::<String>()).ok();
    let kind = kind.and_then(|kind| serde_json::from_value(kind.into()).ok()).unwrap_or(ErrorKind::Other);
    kind.error(exception.to_string())
}
