//! A connection's session. Each call works on a copy of it, so that threads share its catalogs and nothing else.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion_serac::datafusion::common::{ParamValues, Result, internal_datafusion_err, plan_err};
use datafusion_serac::datafusion::execution::memory_pool::MemoryLimit;
use datafusion_serac::datafusion::prelude::{DataFrame, SessionContext};
use datafusion_serac::shell::{parse_size, session_builder};
use datafusion_serac::{
    EraseReport, ErrorKind, OptimizeReport, PickedFile, SeracContext, SeracDataFrame, WriteReport, split_statements,
};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tempfile::NamedTempFile;

use crate::call::{Call, Observer, to_json};
use crate::catalog::PythonCatalog;
use crate::errors::{exception, raise};
use crate::frames::{Destination, FrameReader};
use crate::inserts::with_frames_checked;
use crate::parameters::{Parameter, value_of};
use crate::process::{Owned, runtime};
use crate::rows::Rows;
use crate::schema::Schema;
use crate::statements::Statement;

/// A stream that ends within this, and within its share of the memory limit, is held.
const MOST_HELD_BYTES: usize = 64 << 20;
const HELD_SHARE: usize = 16;

type Parameters = HashMap<String, Option<Parameter>>;

#[derive(Clone)]
struct Open {
    context: SessionContext,
    /// The files of the frames that are too large to hold, by their views' names.
    spooled: Arc<Mutex<HashMap<String, NamedTempFile>>>,
}

#[pyclass(frozen)]
pub(crate) struct Session {
    open: Owned<Mutex<Option<Open>>>,
    observer: Observer,
    /// What it says once it is closed.
    ending: &'static str,
}

impl Session {
    fn open(&self) -> PyResult<Open> {
        runtime()?;
        let open = self.open.lock().clone();
        open.ok_or_else(|| exception(ErrorKind::Invalid, self.ending))
    }

    /// A call, and its own copy of the session.
    pub(crate) fn call(&self) -> PyResult<(Call, SessionContext)> {
        let call = Call::new(&self.observer)?;
        let context = SessionContext::new_with_state(call.adopt(self.open()?.context.state()));
        Ok((call, context))
    }

    /// The quotes that `_sql.py` writes are this dialect's, whichever the user has set.
    pub(crate) fn call_with_own_sql(&self) -> PyResult<(Call, SessionContext)> {
        let (call, context) = self.call()?;
        let (key, value) = ("datafusion.sql_parser.dialect", "generic");
        context.state_ref().write().config_mut().options_mut().set(key, value).map_err(raise)?;
        Ok((call, context))
    }

    pub(crate) fn observer(&self) -> Observer {
        Arc::clone(&self.observer)
    }

    fn run(&self, py: Python, statement: Statement, values: Option<ParamValues>, autocommit: bool) -> PyResult<Rows> {
        let (shared, (call, own), observer) = (self.open()?.context, self.call()?, self.observer());
        if statement.changes_session() {
            return call.run_as(
                py,
                true,
                async move { Rows::of(shared.serac_sql(&statement.text).await?, observer).await },
            );
        }
        let rejoin = {
            let state = own.state();
            move |shared: &SessionContext| {
                let mut state = state;
                *state.config_mut().options_mut() = shared.copied_config().options().as_ref().clone();
                SessionContext::new_with_state(state)
            }
        };
        call.run(py, async move {
            let mut planned = plan(&own, &statement, values.clone()).await?;
            if !autocommit && planned.writes() && !statement.is_upkeep() && !own.is_in_transaction() {
                shared.serac_sql("BEGIN").await?;
                planned = plan(&rejoin(&shared), &statement, values).await?;
            }
            if statement.is_insert() {
                planned = with_frames_checked(planned)?;
            }
            Rows::of(planned, observer).await
        })
    }
}

async fn plan(context: &SessionContext, statement: &Statement, values: Option<ParamValues>) -> Result<DataFrame> {
    let planned = context.serac_sql(&statement.text).await?;
    if let Some(values) = values { planned.with_param_values(values) } else { Ok(planned) }
}

fn bind(text: &str, parameters: Parameters) -> Result<(Statement, Option<ParamValues>)> {
    let statement = Statement::new(text, &parameters.keys().map(String::as_str).collect())?;
    let values = parameters.into_iter().map(|(name, parameter)| Ok((name, value_of(parameter)?)));
    let values = values.collect::<Result<HashMap<_, _>>>()?;
    Ok((statement, (!values.is_empty()).then(|| values.into())))
}

async fn report<R: serde::Serialize + Send + 'static>(statement: DataFrame) -> Result<String> {
    to_json(&statement.collect_report::<R>().await?.ok_or_else(|| internal_datafusion_err!("there is no report"))?)
}

#[pymethods]
impl Session {
    #[new]
    fn new(catalog: &str, schema: &str, memory_limit: Option<&str>, observer: Py<PyAny>) -> PyResult<Self> {
        let _entered = runtime()?.enter();
        let limit = memory_limit.map(parse_size).transpose();
        let limit = limit.map_err(|cause| exception(ErrorKind::Invalid, format!("memory_limit: {cause}")))?;
        let mut builder = session_builder(limit).map_err(raise)?;
        let names = &mut builder.config().get_or_insert_default().options_mut().catalog;
        (names.default_catalog, names.default_schema) = (catalog.into(), schema.into());
        let open = Open { context: SessionContext::new_with_state(builder.build()), spooled: Arc::default() };
        Ok(Self {
            open: Owned::new(Mutex::new(Some(open))),
            observer: observer.into(),
            ending: "the connection is closed",
        })
    }

    /// Another session with these catalogs and settings, for a transaction.
    fn copy(&self) -> PyResult<Self> {
        let open = self.open()?;
        if open.context.is_in_transaction() {
            return Err(exception(ErrorKind::Invalid, "a transaction is already open"));
        }
        let open = Open { context: SessionContext::new_with_state(open.context.state()), ..open };
        Ok(Self {
            open: Owned::new(Mutex::new(Some(open))),
            observer: self.observer(),
            ending: "the transaction has ended",
        })
    }

    /// Rolls back an open transaction.
    fn close(&self, py: Python) -> PyResult<()> {
        let call = Call::new(&self.observer)?;
        let Some(Open { context, .. }) = self.open.lock().take() else { return Ok(()) };
        call.run_as(py, true, async move {
            if context.is_in_transaction() { context.serac_sql("ROLLBACK").await.map(drop) } else { Ok(()) }
        })
    }

    fn is_in_transaction(&self) -> PyResult<bool> {
        Ok(self.open()?.context.is_in_transaction())
    }

    /// The default catalog and schema, and all catalogs.
    fn names(&self) -> PyResult<(String, String, Vec<String>)> {
        let context = self.open()?.context;
        let defaults = context.copied_config().options().catalog.clone();
        Ok((defaults.default_catalog, defaults.default_schema, context.catalog_names()))
    }

    fn attach(&self, py: Python, name: String, properties: HashMap<String, String>) -> PyResult<()> {
        let context = self.open()?.context;
        Call::new(&self.observer)?.run(py, async move {
            let properties: Vec<_> = properties.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
            context.connect_catalog(&name, &properties).await
        })
    }

    fn attach_python(&self, name: &str, address: String, catalog: Py<PyAny>) -> PyResult<()> {
        self.open()?.context.register_serac_catalog(name, Arc::new(PythonCatalog::new(address, catalog)));
        Ok(())
    }

    /// Runs a script, and gives the result of its last statement.
    fn sql(&self, py: Python, script: &str, parameters: Parameters, autocommit: bool) -> PyResult<Rows> {
        let (mut texts, last) = split_statements(script);
        texts.extend(last);
        let parse = || match texts.pop() {
            None => plan_err!("there is no statement to run"),
            Some(_) if !texts.is_empty() && !parameters.is_empty() => {
                plan_err!("parameters go with one statement at a time")
            }
            Some(last) => {
                let earlier = texts.iter().map(|text| Statement::new(text, &BTreeSet::new()));
                Ok((earlier.collect::<Result<Vec<_>>>()?, bind(last, parameters)?))
            }
        };
        let (earlier, (last, values)) = parse().map_err(raise)?;
        for statement in earlier {
            self.run(py, statement, None, autocommit)?;
        }
        self.run(py, last, values, autocommit)
    }

    /// Runs a statement that the package has written.
    fn own_sql(&self, py: Python, text: &str, parameters: Parameters) -> PyResult<Rows> {
        let ((call, context), observer) = (self.call_with_own_sql()?, self.observer());
        let (statement, values) = bind(text, parameters).map_err(raise)?;
        call.run(py, async move { Rows::of(plan(&context, &statement, values).await?, observer).await })
    }

    /// Runs such a statement with settings of its own, and gives a report of the named kind as JSON.
    fn report(
        &self,
        py: Python,
        kind: String,
        text: &str,
        parameters: Parameters,
        settings: Vec<(String, String)>,
    ) -> PyResult<String> {
        let ((call, context), (statement, values)) =
            (self.call_with_own_sql()?, bind(text, parameters).map_err(raise)?);
        for (key, value) in settings {
            context.state_ref().write().config_mut().options_mut().set(&key, &value).map_err(raise)?;
        }
        call.run(py, async move {
            let planned = plan(&context, &statement, values).await?;
            match kind.as_str() {
                "WriteReport" => report::<WriteReport>(planned).await,
                "EraseReport" => report::<EraseReport>(planned).await,
                "OptimizeReport" => report::<OptimizeReport>(planned).await,
                _ => report::<Vec<PickedFile>>(planned).await,
            }
        })
    }

    /// Makes a frame a temporary view, and gives its columns. One that `is_resident` is in memory already.
    #[pyo3(signature = (name, stream, *, is_resident, is_read_again, columns, evolves))]
    fn register(
        &self,
        name: String,
        stream: &Bound<PyCapsule>,
        is_resident: bool,
        is_read_again: bool,
        columns: Option<PyRef<Schema>>,
        evolves: bool,
    ) -> PyResult<Schema> {
        let (py, Open { context, spooled }, mut call) = (stream.py(), self.open()?, Call::new(&self.observer)?);
        let reader = FrameReader::new(stream, columns.map(|own| Destination { columns: Arc::clone(&own.0), evolves }))?;
        let most_bytes = match context.runtime_env().memory_pool.memory_limit() {
            _ if is_resident => usize::MAX,
            MemoryLimit::Finite(limit) => MOST_HELD_BYTES.min(limit / HELD_SHARE),
            _ => MOST_HELD_BYTES,
        };
        let schema = Schema(Arc::clone(&reader.schema));
        let frame = py
            .detach(|| reader.take_in(most_bytes, is_read_again, &mut call))
            .inspect_err(|_| drop(call.finish(py)))?;
        call.run(py, async move {
            let (rows, file) = frame.open(&context).await?;
            context.register_temporary_view(&name, rows)?;
            spooled.lock().remove(&name);
            spooled.lock().extend(file.map(|file| (name, file)));
            Ok(schema)
        })
    }

    /// Says whether there was such a view.
    fn unregister(&self, py: Python, name: &str) -> PyResult<bool> {
        let Open { context, spooled } = self.open()?;
        py.detach(|| context.drop_temporary_view(name).inspect(|_| drop(spooled.lock().remove(name)))).map_err(raise)
    }
}
