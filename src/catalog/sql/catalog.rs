//! The SQL catalog, in the two tables that PyIceberg's `SqlCatalog` and Java's `JdbcCatalog` use.

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::database::{Database, Failure};
use crate::catalog::home::check_folder_name;
use crate::catalog::interface::{Catalog, CommitOutcome, Location};
use crate::catalog::table_commit::{TableCommit, TableName};
use crate::runtime::ErrorKind;
use crate::storage::{Properties, absolute_location, required};

const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255) NOT NULL, property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))",
];

#[derive(Debug)]
pub(in crate::catalog) struct SqlCatalog {
    pub(super) database: Database,
    /// Its name in the database, which several catalogs may share.
    pub(super) name: String,
    warehouse: Option<String>,
    /// Older databases have no views, and no column to tell them from tables.
    pub(super) has_type_column: bool,
}

impl SqlCatalog {
    pub(in crate::catalog) async fn connect(name: &str, properties: &Properties) -> Result<Self> {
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
            database,
            name: properties.get("catalog-name").unwrap_or(name).into(),
            warehouse: properties.get("warehouse").map(absolute_location).transpose()?,
        })
    }

    /// The condition for the tables of catalog `$1`.
    fn in_catalog(&self) -> &str {
        match self.has_type_column {
            true => "catalog_name = $1 AND coalesce(iceberg_type, 'TABLE') = 'TABLE'",
            false => "catalog_name = $1",
        }
    }

    /// And of namespace `$2`.
    fn in_namespace(&self) -> String {
        format!("{} AND table_namespace = $2", self.in_catalog())
    }

    /// The statement that moves a table's pointer, or makes one, with its parameters.
    fn pointing<'a>(
        &'a self,
        table: &'a TableName,
        location: &'a str,
        previous: Option<&'a str>,
    ) -> (String, Vec<&'a str>) {
        let values = [&self.name, &table.namespace, &table.name, location].into_iter().chain(previous).collect();
        let (column, value) = if self.has_type_column { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
        let sql = match previous {
            None => format!(
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
                VALUES ($1, $2, $3, $4{value})"
            ),
            Some(_) => format!(
                "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
                WHERE {} AND table_name = $3 AND metadata_location = $5",
                self.in_namespace()
            ),
        };
        (sql, values)
    }
}

fn outcome(has_moved: Result<bool, Failure>) -> Result<CommitOutcome> {
    match has_moved {
        Ok(true) => Ok(CommitOutcome::Committed),
        Ok(false) | Err(Failure::Duplicate | Failure::Busy) => Ok(CommitOutcome::Lost),
        Err(failure @ Failure::Refused(_)) => Ok(CommitOutcome::Refused(failure.into())),
        Err(failure) => Err(failure.into()),
    }
}

#[async_trait]
impl Catalog for SqlCatalog {
    fn address(&self) -> String {
        format!("catalog {:?} at {}", self.name, self.database.address)
    }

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

    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>> {
        let query =
            format!("SELECT metadata_location FROM iceberg_tables WHERE {} AND table_name = $3", self.in_namespace());
        Ok(self.database.rows(query, &[&self.name, &table.namespace, &table.name]).await?.pop().map(Location::from))
    }

    async fn new_table_folder(&self, table: &TableName) -> Result<Location> {
        let query = "SELECT property_value FROM iceberg_namespace_properties
            WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
        let own_folder = self.database.rows(query, &[&self.name, &table.namespace]).await?.pop();
        match own_folder.or(self.warehouse.as_ref().map(|root| format!("{root}/{}", table.namespace))) {
            Some(folder) => Ok(format!("{}/{}", folder.trim_end_matches('/'), table.name).into()),
            None => plan_err!("a SQL catalog needs the property 'warehouse' to create a table"),
        }
    }

    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome> {
        let (sql, values) = self.pointing(commit.table(), commit.write_metadata().await?, commit.base_file());
        outcome(self.database.execute(sql, &values).await.map(|rows| rows > 0))
    }

    fn can_commit_together(&self) -> bool {
        true
    }

    async fn commit_together(&self, commits: &[TableCommit]) -> Result<CommitOutcome> {
        let mut statements = vec![];
        // In one order for all, so that two transactions cannot wait for each other's rows.
        for commit in commits.iter().sorted_by_key(|commit| commit.table()) {
            statements.push(self.pointing(commit.table(), commit.write_metadata().await?, commit.base_file()));
        }
        outcome(self.database.change_each(statements).await)
    }

    async fn metadata_files(&self) -> Result<Option<Vec<(TableName, Location)>>> {
        let query = format!(
            "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE {}",
            self.in_catalog()
        );
        let rows = self.database.whole_rows(query, &[&self.name]).await?.into_iter().flatten().tuples();
        Ok(Some(rows.map(|(namespace, name, file)| (TableName::new(namespace, name), file.into())).collect()))
    }

    async fn register_table(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        let (sql, values) = self.pointing(table, metadata_file, None);
        Ok(self.database.execute(sql, &values).await.map(drop)?)
    }

    async fn drop_table(&self, table: &TableName) -> Result<()> {
        let delete = format!("DELETE FROM iceberg_tables WHERE {} AND table_name = $3", self.in_namespace());
        match self.database.execute(delete, &[&self.name, &table.namespace, &table.name]).await? {
            0 => ErrorKind::NotFound.fail(format!("there is no table \"{}\"", table.name)),
            _ => Ok(()),
        }
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        let update = format!(
            "UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {} AND table_name = $3",
            self.in_namespace()
        );
        match self.database.execute(update, &[&self.name, &from.namespace, &from.name, &to.namespace, &to.name]).await {
            Ok(0) => ErrorKind::NotFound.fail(format!("there is no table \"{}\"", from.name)),
            Err(Failure::Duplicate) => ErrorKind::AlreadyExists.fail(format!("table \"{}\" already exists", to.name)),
            outcome => Ok(outcome.map(drop)?),
        }
    }
}
