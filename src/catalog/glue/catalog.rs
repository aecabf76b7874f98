//! Glue's databases and tables. A commit names the version of the entry that it replaces, and Glue refuses a stale one.

use async_trait::async_trait;
use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde_json::{Value, json};

use super::client::{Client, Failure};
use super::entry::Entry;
use crate::catalog::interface::{Catalog, CommitOutcome, Location};
use crate::catalog::table_commit::{TableCommit, TableName};
use crate::iceberg::TableVersion;
use crate::runtime::{CommitConflict, ErrorKind, after};
use crate::storage::{Properties, Storage, absolute_location};

#[derive(Debug)]
pub(in crate::catalog) struct GlueCatalog {
    client: Client,
    warehouse: Option<String>,
    /// Whether Glue forgets an entry's old versions, of which an account may have only so many.
    skips_archive: bool,
    storage: Storage,
}

impl GlueCatalog {
    pub(in crate::catalog) fn new(properties: &Properties, storage: Storage) -> Result<Self> {
        properties.refuse(&["glue.lakeformation-enabled"])?;
        Ok(Self {
            client: Client::new(properties)?,
            warehouse: properties.get("warehouse").map(absolute_location).transpose()?,
            skips_archive: properties.flag("glue.skip-archive")?.unwrap_or(true),
            storage,
        })
    }

    /// `None` if Glue has no such thing.
    async fn get(&self, action: &str, body: Value, key: &str) -> Result<Option<Value>> {
        match self.client.call(action, body).await {
            Err(failure) if failure.kind == ErrorKind::NotFound => Ok(None),
            answer => Ok(Some(answer?[key].take())),
        }
    }

    async fn database(&self, name: &str) -> Result<Option<Value>> {
        self.get("GetDatabase", json!({"Name": name}), "Database").await
    }

    /// Glue also finds a name in another letter case, which to SQL is another name.
    async fn any_entry(&self, table: &TableName) -> Result<Option<Entry>> {
        let found = self.get("GetTable", json!({"DatabaseName": table.namespace, "Name": table.name}), "Table").await?;
        Ok(found.map(Entry).filter(|entry| entry.name() == table.name))
    }

    async fn entry(&self, table: &TableName) -> Result<Option<Entry>> {
        let refuse =
            |what| ErrorKind::Unsupported.fail(format!("\"{}\".\"{}\" in Glue is {what}", table.namespace, table.name));
        match self.any_entry(table).await? {
            Some(entry) if entry.is_retired() => {
                refuse("the old name of a renamed table; if it stays, delete that entry in Glue")
            }
            Some(entry) if entry.metadata_file().is_none() => refuse("not an Iceberg table"),
            entry => Ok(entry),
        }
    }

    async fn existing(&self, table: &TableName) -> Result<Entry> {
        let missing = || ErrorKind::NotFound.error(format!("there is no table \"{}\"", table.name));
        self.entry(table).await?.ok_or_else(missing)
    }

    async fn entries(&self, namespace: &str) -> Result<impl Iterator<Item = Entry>> {
        Ok(self.client.list("GetTables", json!({"DatabaseName": namespace}), "TableList").await?.into_iter().map(Entry))
    }

    async fn create(&self, table: &TableName, input: Value) -> Result<Value, Failure> {
        self.client.call("CreateTable", json!({"DatabaseName": table.namespace, "TableInput": input})).await
    }

    async fn update(&self, table: &TableName, entry: &Entry, input: Value) -> Result<CommitOutcome> {
        let version = match version_of(entry) {
            Ok(version) => version,
            Err(error) => return Ok(CommitOutcome::Refused(error)),
        };
        let body = json!({
            "DatabaseName": table.namespace, "TableInput": input, "VersionId": version, "SkipArchive": self.skips_archive,
        });
        outcome(self.client.update(body, entry).await)
    }

    async fn delete(&self, table: &TableName) -> Result<()> {
        self.client.call("DeleteTable", json!({"DatabaseName": table.namespace, "Name": table.name})).await?;
        Ok(())
    }
}

/// Glue would store the name in lower case, where no statement that spells it so would find it.
fn check_name(name: &str) -> Result<()> {
    match name == name.to_lowercase() {
        true => Ok(()),
        false => plan_err!("Glue has only names in lower case, unlike \"{name}\""),
    }
}

fn version_of(entry: &Entry) -> Result<&str> {
    let unsafe_to_change = || format!("Glue gives \"{}\" no version, so it cannot be changed safely", entry.name());
    entry.version().ok_or_else(|| ErrorKind::Unsupported.error(unsafe_to_change()))
}

fn outcome(answer: Result<Value, Failure>) -> Result<CommitOutcome> {
    match answer {
        Ok(_) => Ok(CommitOutcome::Committed),
        Err(failure) if failure.is_in_doubt => Err(failure.into()),
        Err(failure) if matches!(failure.kind, ErrorKind::Conflict | ErrorKind::AlreadyExists) => {
            Ok(CommitOutcome::Lost)
        }
        Err(failure) => Ok(CommitOutcome::Refused(failure.into())),
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    fn address(&self) -> String {
        format!("{:?}", self.client)
    }

    async fn namespaces(&self) -> Result<Vec<String>> {
        let databases = self.client.list("GetDatabases", json!({}), "DatabaseList").await?;
        Ok(databases.iter().filter_map(|database| database["Name"].as_str()).map(String::from).sorted().collect())
    }

    async fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(check_name(namespace).is_ok() && self.database(namespace).await?.is_some())
    }

    async fn create_namespace(&self, namespace: &str) -> Result<()> {
        if namespace.contains('.') {
            return plan_err!("Glue has no nested schemas, such as \"{namespace}\"");
        }
        check_name(namespace)?;
        self.client.call("CreateDatabase", json!({"DatabaseInput": {"Name": namespace}})).await?;
        Ok(())
    }

    /// Glue would drop the database's other tables and views with it.
    async fn drop_namespace(&self, namespace: &str) -> Result<()> {
        if let Some(entry) = self.entries(namespace).await?.next() {
            return plan_err!("schema \"{namespace}\" cannot be dropped: in Glue it holds \"{}\"", entry.name());
        }
        self.client.call("DeleteDatabase", json!({"Name": namespace})).await?;
        Ok(())
    }

    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let tables = self.entries(namespace).await?.filter(|entry| entry.metadata_file().is_some());
        Ok(tables.map(|entry| entry.name().into()).collect())
    }

    async fn metadata_file(&self, table: &TableName) -> Result<Option<Location>> {
        Ok(self.entry(table).await?.and_then(|entry| entry.metadata_file().map(Location::from)))
    }

    async fn new_table_folder(&self, table: &TableName) -> Result<Location> {
        check_name(&table.name)?;
        let database = self.database(&table.namespace).await?.unwrap_or_default();
        if !database["FederatedDatabase"].is_null() {
            return ErrorKind::Unsupported.fail(format!(
                "Glue only mirrors the schema \"{}\"; create tables through the catalog that owns it, such as S3 Tables' REST endpoint",
                table.namespace
            ));
        }
        let own = database["LocationUri"].as_str().filter(|folder| !folder.is_empty()).map(String::from);
        match own.or(self.warehouse.as_ref().map(|root| format!("{root}/{}.db", table.namespace))) {
            Some(folder) => Ok(format!("{}/{}", folder.trim_end_matches('/'), table.name).into()),
            None => plan_err!(
                "a Glue catalog needs the property 'warehouse' to create a table in a schema without a location"
            ),
        }
    }

    async fn commit(&self, commit: &TableCommit) -> Result<CommitOutcome> {
        let (table, metadata) = (commit.table(), &commit.next);
        let Some(base) = commit.base_file() else {
            let input = Entry(Value::Null).pointing(&table.name, commit.write_metadata().await?, metadata);
            return outcome(self.create(table, input).await);
        };
        // A table that was dropped and created again counts its versions anew, so the version is fetched only now.
        let (file, entry) = futures::join!(commit.write_metadata(), self.entry(table));
        let (file, entry) = match (file?, entry) {
            (file, Ok(Some(entry))) if entry.metadata_file() == Some(base) => (file, entry),
            (_, Ok(_)) => return Ok(CommitOutcome::Lost),
            (_, Err(error)) => return Ok(CommitOutcome::Refused(error)),
        };
        self.update(table, &entry, entry.pointing(&table.name, file, metadata)).await
    }

    async fn register_table(&self, table: &TableName, metadata_file: &str) -> Result<()> {
        check_name(&table.name)?;
        let version = TableVersion::open(&self.storage, metadata_file.into(), None).await?;
        self.create(table, Entry(Value::Null).pointing(&table.name, metadata_file, &version.metadata)).await?;
        Ok(())
    }

    async fn drop_table(&self, table: &TableName) -> Result<()> {
        self.existing(table).await?;
        self.delete(table).await
    }

    /// Glue cannot rename. The old entry is closed to writers before it goes, so that no commit is lost with it.
    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        check_name(&to.name)?;
        let entry = self.existing(from).await?;
        version_of(&entry)?;
        self.create(to, entry.input(&to.name)).await?;
        let both = format!("the table is now in Glue as both \"{}\" and \"{}\"", from.name, to.name);
        let retired = match self.update(from, &entry, entry.retired()).await {
            Err(_) if matches!(self.any_entry(from).await, Ok(Some(old)) if old.is_retired()) => {
                CommitOutcome::Committed
            }
            retired => retired.map_err(after(&both))?,
        };
        match retired {
            CommitOutcome::Committed => self.delete(from).await.map_err(after("the table was renamed")),
            refusal => {
                if self.existing(to).await.map_err(after(&both))?.metadata_file() != entry.metadata_file() {
                    return Err(after(&both)(ErrorKind::Conflict.error("other writers have changed both")));
                }
                self.delete(to).await.map_err(after(&both))?;
                match refusal {
                    CommitOutcome::Refused(error) => Err(error),
                    _ => CommitConflict::because("another writer changed the table while it was being renamed"),
                }
            }
        }
    }
}
