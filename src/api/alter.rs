//! Changing a table's definition, and taking it back to a past version.

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::macros::{awaitable, setup};
use super::names::{ColumnPath, paths};
use super::table::Table;
use crate::iceberg::{
    Alteration, AsOf, BRANCH, ColumnPosition, Direction, Field, IfTaken, NewReference, NullOrder, SortKey, TAG, Term,
    Type,
};
use crate::ops::{alter, restore};

/// Builds changes to a table's definition. See [`Table::alter`].
#[derive(Debug)]
#[must_use = "it does nothing until it is awaited"]
pub struct AlterBuilder {
    table: Table,
    requests: Vec<Requested>,
}

/// An Arrow type's Iceberg type depends on the table's format version, which is not known yet.
#[derive(Debug)]
enum Requested {
    Ready(Alteration),
    AddColumn(ColumnPath, DataType),
    SetType(ColumnPath, DataType),
}

impl Table {
    /// Changes the table's columns, layout, properties, tags or branches: all in one commit, in the order of the calls.
    /// No file is rewritten.
    ///
    /// ```
    #[doc = setup!()]
    /// use datafusion_serac::datafusion::arrow::datatypes::DataType;
    ///
    /// orders.alter().add_column("note", DataType::Utf8).rename_column("price", "cents").cluster_by(["id"]).await?;
    /// let schema = orders.schema().await?;
    /// assert_eq!(schema.fields().iter().map(|field| field.name()).collect::<Vec<_>>(), ["id", "cents", "note"]);
    /// # Ok(()) }
    /// ```
    pub fn alter(&self) -> AlterBuilder {
        AlterBuilder { table: self.clone(), requests: vec![] }
    }

    /// Makes a past version the current one, with the columns that it had. Later snapshots stay until they expire.
    ///
    /// ```
    #[doc = setup!()]
    /// orders.alter().create_tag("before", None).await?;
    /// orders.delete().await?;
    /// orders.restore(AsOf::Reference("before".into())).await?;
    /// assert_eq!(orders.scan().await?.count().await?, 10);
    /// # Ok(()) }
    /// ```
    pub async fn restore(&self, version: AsOf) -> Result<()> {
        let context = self.context.task_ctx();
        self.statement(async { restore(&self.provider().await?, version, self.transaction_state(), &context).await })
            .await
    }
}

impl AlterBuilder {
    fn with(mut self, alteration: Alteration) -> Self {
        self.requests.push(Requested::Ready(alteration));
        self
    }

    /// Sets a table property.
    pub fn set_property(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.with(Alteration::SetProperties([(key.into(), value.into())].into()))
    }

    /// Removes a table property, if it is there.
    pub fn unset_property(self, key: impl Into<String>) -> Self {
        self.with(Alteration::UnsetProperties(vec![key.into()]))
    }

    /// Adds a column after the others, or a field to a struct. It is NULL in the rows that exist.
    pub fn add_column(mut self, column: impl Into<ColumnPath>, data_type: DataType) -> Self {
        self.requests.push(Requested::AddColumn(column.into(), data_type));
        self
    }

    /// Removes a column.
    pub fn drop_column(self, column: impl Into<ColumnPath>) -> Self {
        self.with(Alteration::DropColumn { names: column.into().0, if_exists: false })
    }

    /// Gives a column another name.
    pub fn rename_column(self, column: impl Into<ColumnPath>, name: impl Into<String>) -> Self {
        self.with(Alteration::RenameColumn(column.into().0, name.into()))
    }

    /// Puts a column after the sibling of that name, or with `None` first.
    pub fn move_column(self, column: impl Into<ColumnPath>, after: Option<&str>) -> Self {
        let position = after.map_or(ColumnPosition::First, |name| ColumnPosition::After(name.into()));
        self.with(Alteration::MoveColumn(column.into().0, position))
    }

    /// Widens a column: from 32 bits to 64, or to a decimal with more digits.
    pub fn set_type(mut self, column: impl Into<ColumnPath>, data_type: DataType) -> Self {
        self.requests.push(Requested::SetType(column.into(), data_type));
        self
    }

    /// Sets a column's comment.
    pub fn set_comment(self, column: impl Into<ColumnPath>, text: impl Into<String>) -> Self {
        self.with(Alteration::SetComment(column.into().0, text.into()))
    }

    /// Lets a column hold NULL.
    pub fn drop_not_null(self, column: impl Into<ColumnPath>) -> Self {
        self.with(Alteration::DropNotNull(column.into().0))
    }

    /// Says which columns tell one row from another, so that [`Table::changes`] can pair updates. They must be NOT NULL.
    pub fn identify_by(self, columns: impl IntoIterator<Item = impl Into<ColumnPath>>) -> Self {
        self.with(Alteration::SetIdentifierFields(paths(columns)))
    }

    /// Clusters later writes by these columns. With none, they are no longer clustered.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<ColumnPath>>) -> Self {
        self.with(Alteration::ClusterBy(paths(columns)))
    }

    /// Sorts later writes by these keys. With none, they are no longer sorted.
    pub fn order_by(self, keys: impl IntoIterator<Item = (impl Into<Term>, SortOptions)>) -> Self {
        let key = |term: Term, options: SortOptions| SortKey {
            term,
            direction: if options.descending { Direction::Desc } else { Direction::Asc },
            null_order: if options.nulls_first { NullOrder::NullsFirst } else { NullOrder::NullsLast },
        };
        self.with(Alteration::OrderBy(keys.into_iter().map(|(term, options)| key(term.into(), options)).collect()))
    }

    /// Partitions later writes by `term` too.
    pub fn add_partition_field(self, term: impl Into<Term>) -> Self {
        self.with(Alteration::AddPartitionField(term.into(), None))
    }

    /// No longer partitions later writes by `term`.
    pub fn drop_partition_field(self, term: impl Into<Term>) -> Self {
        self.with(Alteration::DropPartitionField(term.into()))
    }

    /// Names a version, or with `None` the current one. VACUUM keeps it while it has the name.
    pub fn create_tag(self, name: impl Into<String>, version: Option<AsOf>) -> Self {
        self.with_reference(TAG, name.into(), version)
    }

    /// Removes a tag.
    pub fn drop_tag(self, name: impl Into<String>) -> Self {
        self.with(Alteration::DropReference { kind: TAG, name: name.into(), if_exists: false })
    }

    /// Starts a branch at a version, or with `None` at the current one. [`Table::on_branch`] reads and writes it.
    pub fn create_branch(self, name: impl Into<String>, version: Option<AsOf>) -> Self {
        self.with_reference(BRANCH, name.into(), version)
    }

    /// Removes a branch. Its snapshots stay until they expire.
    pub fn drop_branch(self, name: impl Into<String>) -> Self {
        self.with(Alteration::DropReference { kind: BRANCH, name: name.into(), if_exists: false })
    }

    fn with_reference(self, kind: &'static str, name: String, version: Option<AsOf>) -> Self {
        self.with(Alteration::CreateReference(NewReference {
            kind,
            name,
            version,
            retention: vec![],
            if_taken: IfTaken::Fail,
        }))
    }

    async fn run(self) -> Result<()> {
        let Self { table, requests } = self;
        let work = async {
            let provider = table.provider().await?;
            let version = provider.planned.metadata.format_version;
            let alterations = requests.into_iter().map(|request| request.into_alteration(version)).try_collect()?;
            alter(&provider, alterations, table.transaction_state(), &table.context.task_ctx()).await.map(drop)
        };
        table.statement(work).await
    }
}

impl Requested {
    fn into_alteration(self, format_version: u8) -> Result<Alteration> {
        let iceberg_type = |column: &[String], of| Type::from_arrow(&column.join("."), &of, format_version);
        Ok(match self {
            Self::Ready(alteration) => alteration,
            Self::SetType(ColumnPath(column), of) => Alteration::SetType(column.clone(), iceberg_type(&column, of)?),
            Self::AddColumn(ColumnPath(mut parent), of) => {
                let of = iceberg_type(&parent, of)?;
                let field = Field::optional(0, parent.pop().unwrap_or_default(), of);
                Alteration::AddColumn { parent, field, position: None, if_not_exists: false }
            }
        })
    }
}

awaitable!(AlterBuilder => ());
