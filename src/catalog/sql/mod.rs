//! The SQL catalog, in the two tables that PyIceberg's `SqlCatalog` and Java's `JdbcCatalog` use.

mod database;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use uuid::Uuid;

use self::database::{Database, Failure};
use super::folder::version_number;
use super::home::{CatalogBackend, Swap, TableHome, check_folder_name};
use crate::iceberg::{TableMetadata, TableVersion, purgeable_files};
use crate::runtime::ErrorKind;
use crate::storage::{NewFiles, Properties, Storage, absolute_location, delete_all, required};

const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))",
];

#[derive(Clone, Debug)]
pub(super) struct SqlCatalog {
    database: Arc<Database>,
    /// Its name in the database, which several catalogs may share.
    name: String,
    warehouse: Option<String>,
    storage: Storage,
    /// Older databases have no views, and no column to tell them from tables.
    has_type_column: bool,
}

impl SqlCatalog {
    pub(super) async fn connect(name: &str, properties: &Properties, storage: Storage) -> Result<Self> {
        let database = Database::connect(required(properties, "a SQL", "uri")?, properties).await?;
        let has = |column| database.rows(format!("SELECT {column} FROM iceberg_tables WHERE 1 = 0"), &[]);
        if has("table_name").await.is_err() {
            for create in CREATE_TABLES {
                // PostgreSQL fails one of two who create a table at the same moment.
                if database.execute(create, &[]).await.is_err() {
                    database.execute(create, &[]).await?;
                }
            }
        }
        Ok(Self {
            has_type_column: has("iceberg_type").await.is_ok(),
            database: Arc::new(database),
            name: properties.get("catalog-name").unwrap_or(name).into(),
            warehouse: properties.get("warehouse").map(absolute_location).transpose()?,
            storage: storage.with_properties("", properties),
        })
    }

    /// The condition for the tables of catalog `$1` and namespace `$2`.
    fn in_namespace(&self) -> String {
        let is_table = if self.has_type_column { " AND coalesce(iceberg_type, 'TABLE') = 'TABLE'" } else { "" };
        format!("catalog_name = $1 AND table_namespace = $2{is_table}")
    }

    fn row(&self, namespace: &str, name: &str) -> TableRow {
        TableRow { catalog: self.clone(), namespace: namespace.into(), name: name.into() }
    }
}

#[async_trait]
impl CatalogBackend for SqlCatalog {
    async fn namespaces(&self) -> Result<Vec<String>> {
        let query = "SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1
            UNION SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1";
        let names = self.database.rows(query, &[&self.name]).await?;
        let with_parents =
            names.iter().flat_map(|name| name.match_indices('.').map(|(end, _)| &name[..end]).chain([name.as_str()]));
        Ok(with_parents.sorted().dedup().map(String::from).collect())
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        check_folder_name(namespace)?;
        let insert = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
            VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING";
        Ok(self.database.execute(insert, &[&self.name, namespace]).await.map(drop)?)
    }

    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        if let Some(inner) = self.namespaces().await?.iter().find(|name| name.starts_with(&format!("{namespace}."))) {
            return plan_err!("schema \"{namespace}\" cannot be dropped: it holds the schema \"{inner}\"");
        }
        let delete = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
        Ok(self.database.execute(delete, &[&self.name, namespace]).await.map(drop)?)
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let query = format!("SELECT table_name FROM iceberg_tables WHERE {}", self.in_namespace());
        Ok(self.database.rows(query, &[&self.name, namespace]).await?)
    }

    fn home(&self, namespace: &str, name: &str) -> Result<Arc<dyn TableHome>> {
        Ok(Arc::new(self.row(namespace, name)))
    }

    async fn drop_table(&self, namespace: &str, name: &str, _written: &str, purge: bool) -> Result<()> {
        let files = if purge { purgeable_files(&*self.row(namespace, name).load(None).await?).await? } else { vec![] };
        let delete = format!("DELETE FROM iceberg_tables WHERE {} AND table_name = $3", self.in_namespace());
        match self.database.execute(delete, &[&self.name, namespace, name]).await? {
            0 => ErrorKind::NotFound.fail(format!("there is no table \"{name}\"")),
            _ => delete_all(files).await.map_err(crate::runtime::after("the table was dropped")),
        }
    }

    async fn rename_table(&self, from: (&str, &str), to: (&str, &str)) -> Result<()> {
        let update = format!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {} AND table_name = $3",
            self.in_namespace()
        );
        match self.database.execute(update, &[&self.name, from.0, from.1, to.0, to.1]).await {
            Ok(0) => ErrorKind::NotFound.fail(format!("there is no table \"{}\"", from.1)),
            Err(Failure::Duplicate) => ErrorKind::AlreadyExists.fail(format!("table \"{}\" already exists", to.1)),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}

#[derive(Debug)]
struct TableRow {
    catalog: SqlCatalog,
    namespace: String,
    name: String,
}

impl TableRow {
    async fn metadata_location(&self) -> Result<Option<String>> {
        let SqlCatalog { database, name, .. } = &self.catalog;
        let query = format!(
            "SELECT metadata_location FROM iceberg_tables WHERE {} AND table_name = $3",
            self.catalog.in_namespace()
        );
        Ok(database.rows(query, &[name, &self.namespace, &self.name]).await?.pop())
    }

    /// Returns the number of rows that were changed.
    async fn point_to(&self, location: &str, previous: Option<&str>) -> Result<u64, Failure> {
        let SqlCatalog { database, name, has_type_column, .. } = &self.catalog;
        let Some(previous) = previous else {
            let (column, value) = if *has_type_column { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
            let insert = format!(
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
                VALUES ($1, $2, $3, $4{value})"
            );
            return database.execute(insert, &[name, &self.namespace, &self.name, location]).await;
        };
        let update = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
            WHERE {} AND table_name = $3 AND metadata_location = $5",
            self.catalog.in_namespace()
        );
        database.execute(update, &[name, &self.namespace, &self.name, location, previous]).await
    }
}

#[async_trait]
impl TableHome for TableRow {
    fn identity(&self) -> String {
        format!("{:?}.{:?}.{:?} in {}", self.catalog.name, self.namespace, self.name, self.catalog.database.address)
    }

    async fn find(&self, known: Option<&Arc<TableVersion>>) -> Result<Option<Arc<TableVersion>>> {
        let mut location = self.metadata_location().await?;
        while let Some(tried) = location {
            let opened = TableVersion::open(&self.catalog.storage, tried.clone(), known).await;
            // Clean-up after newer commits may have removed it.
            location = if opened.is_ok() { Some(tried.clone()) } else { self.metadata_location().await? };
            if location == Some(tried) {
                return opened.map(Some);
            }
        }
        Ok(None)
    }

    async fn stage(&self, metadata: TableMetadata) -> Result<TableVersion> {
        let SqlCatalog { database, name, warehouse, storage, .. } = &self.catalog;
        [&self.namespace, &self.name].into_iter().try_for_each(|name| check_folder_name(name))?;
        let query = "SELECT property_value FROM iceberg_namespace_properties
            WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
        let own_folder = database.rows(query, &[name, &self.namespace]).await?.pop();
        let Some(folder) = own_folder.or(warehouse.as_ref().map(|root| format!("{root}/{}", self.namespace))) else {
            return plan_err!("a SQL catalog needs the property 'warehouse' to create a table");
        };
        let mut location = format!("{}/{}", folder.trim_end_matches('/'), self.name);
        // A renamed or dropped table keeps its folder, and two tables must not share one.
        if !storage.object(&format!("{location}/metadata"))?.children().await?.objects.is_empty() {
            location = format!("{location}-{:08x}", Uuid::new_v4().as_fields().0);
        }
        Ok(TableVersion::new(TableMetadata { location, ..metadata }, None, storage.clone()))
    }

    async fn swap(&self, base: &TableVersion, mut next: TableMetadata) -> Result<Swap> {
        let previous = base.metadata_location.as_deref();
        let (number, gzip) = (previous.and_then(version_number).map_or(0, |last| last + 1), next.gzips_metadata()?);
        let ending = if gzip { "gz.metadata.json" } else { "metadata.json" };
        let location = format!("{}/{number:05}-{}.{ending}", next.metadata_folder(), Uuid::new_v4());
        let unlogged = base.stamp_successor(&mut next)?;
        let new_file = NewFiles::default();
        let object = new_file.add(base.object(&location)?);
        object.put(next.encode(gzip)?).await?;
        object.sync_folders(4).await?;
        new_file.keep();
        let outcome = match self.point_to(&location, previous).await {
            Ok(0) | Err(Failure::Duplicate | Failure::Busy) => Ok(Swap::Lost),
            Err(failure @ Failure::Refused(_)) => Err(failure.into()),
            Err(failure) => return Ok(Swap::Unknown(failure.into())),
            Ok(_) => {
                if let Err(error) = base.delete_old_metadata(&next, &unlogged).await {
                    log::warn!("committed {location}, but could not tidy up after it: {error}");
                }
                return Ok(Swap::Committed);
            }
        };
        new_file.add(object);
        outcome
    }
}
