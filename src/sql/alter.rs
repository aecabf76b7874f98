//! ALTER TABLE, as Spark spells it.

use datafusion::common::TableReference;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parser::SqlParser;
use super::words::is_word;
use crate::iceberg::{Alteration, BRANCH, ColumnPosition, Direction, IfTaken, NewReference, NullOrder, SortKey, TAG};
use crate::runtime::or_temporary;

const DISTRIBUTION_MODE: &str = "write.distribution-mode";

impl SqlParser<'_> {
    pub(super) fn alterations(&mut self) -> Result<Vec<Alteration>> {
        Ok(if self.takes("SET TBLPROPERTIES") {
            vec![Alteration::SetProperties(self.properties()?)]
        } else if self.takes("UNSET TBLPROPERTIES") {
            self.takes("IF EXISTS");
            vec![Alteration::UnsetProperties(self.list(Self::property_key)?)]
        } else if self.takes("CLUSTER BY") {
            vec![Alteration::ClusterBy(if self.takes("NONE") { vec![] } else { self.list(Self::column_path)? })]
        } else if self.takes("SET IDENTIFIER FIELDS") {
            vec![Alteration::SetIdentifierFields(self.separated(Token::Comma, Self::column_path)?)]
        } else if self.takes("DROP IDENTIFIER FIELDS") {
            vec![Alteration::DropIdentifierFields(self.separated(Token::Comma, Self::column_path)?)]
        } else if self.takes("WRITE") {
            self.write_order()?
        } else if let Some(kind) = self.reference_after("CREATE") {
            vec![self.new_reference(kind, IfTaken::Fail)?]
        } else if let Some(kind) = self.reference_after("CREATE OR REPLACE") {
            vec![self.new_reference(kind, IfTaken::Replace)?]
        } else if let Some(kind) = self.reference_after("REPLACE") {
            vec![self.new_reference(kind, IfTaken::OnlyReplace)?]
        } else if let Some(kind) = self.reference_after("DROP") {
            vec![Alteration::DropReference { kind, if_exists: self.takes("IF EXISTS"), name: self.reference_name()? }]
        } else if self.takes("ADD PARTITION FIELD") {
            vec![self.new_partition_field()?]
        } else if self.takes("DROP PARTITION FIELD") {
            vec![Alteration::DropPartitionField(self.term()?)]
        } else if self.takes("REPLACE PARTITION FIELD") {
            vec![
                Alteration::DropPartitionField(self.term()?),
                self.expect("WITH").and_then(|()| self.new_partition_field())?,
            ]
        } else if self.takes("ADD COLUMNS") || self.takes("ADD COLUMN") || self.takes("ADD") {
            self.list(Self::new_column)?
        } else if self.takes("DROP COLUMNS") || self.takes("DROP COLUMN") {
            let if_exists = self.takes("IF EXISTS");
            self.list(|parser| {
                parser.takes("DROP COLUMN");
                Ok(Alteration::DropColumn { names: parser.column_path()?, if_exists })
            })?
        } else if self.takes("RENAME COLUMN") {
            vec![Alteration::RenameColumn(self.column_path()?, self.expect("TO").and_then(|()| self.name())?)]
        } else if self.takes_any(&["ALTER COLUMN", "ALTER", "CHANGE COLUMN", "CHANGE"]) {
            vec![self.column_change()?]
        } else {
            return self.expected("ADD, DROP, RENAME or ALTER COLUMN; ADD or DROP PARTITION FIELD; CLUSTER BY; WRITE ORDERED BY; SET or UNSET TBLPROPERTIES; SET or DROP IDENTIFIER FIELDS; CREATE or DROP TAG or BRANCH; RENAME TO");
        })
    }

    /// What follows `COMMENT ON`.
    pub(super) fn comment_on(&mut self) -> Result<(TableReference, Alteration)> {
        let text = |parser: &mut Self| {
            parser.expect("IS").and_then(|()| if parser.takes("NULL") { Ok(String::new()) } else { parser.text() })
        };
        if self.takes("TABLE") {
            return Ok(match (self.table_name()?, text(self)?) {
                (table, text) if text.is_empty() => (table, Alteration::UnsetProperties(vec!["comment".into()])),
                (table, text) => (table, Alteration::SetProperties([("comment".into(), text)].into())),
            });
        }
        if !self.takes("COLUMN") {
            return self.expected("TABLE or COLUMN");
        }
        let mut names = self.column_path()?;
        let column = names.pop();
        let table = match (names.pop(), names.as_slice()) {
            (None, _) => return plan_err!("COMMENT ON COLUMN takes the column with its table, as in orders.id"),
            (Some(table), []) => or_temporary(self.state, TableReference::bare(table)),
            (Some(table), [schema]) => TableReference::partial(&**schema, table),
            (Some(table), [catalog, levels @ ..]) => TableReference::full(&**catalog, levels.join("."), table),
        };
        Ok((table, Alteration::SetComment(Vec::from_iter(column), text(self)?)))
    }

    fn reference_after(&mut self, verb: &str) -> Option<&'static str> {
        [BRANCH, TAG].into_iter().find(|kind| self.takes(&format!("{verb} {kind}")))
    }

    fn new_reference(&mut self, kind: &'static str, if_taken: IfTaken) -> Result<Alteration> {
        let if_taken = match self.takes("IF NOT EXISTS") {
            true if if_taken != IfTaken::Fail => return plan_err!("OR REPLACE and IF NOT EXISTS cannot go together"),
            true => IfTaken::Keep,
            false => if_taken,
        };
        let name = self.reference_name()?;
        let version = self.takes("AS OF VERSION").then(|| self.version()).transpose()?;
        let mut retention = vec![];
        if self.takes("RETAIN") {
            retention.push(("max-ref-age-ms", self.duration_ms()?));
        }
        if kind == BRANCH && self.takes("WITH SNAPSHOT RETENTION") {
            let has_count = is_word(self.inner.parser.peek_nth_token_ref(1), "SNAPSHOTS");
            if has_count {
                retention.push(("min-snapshots-to-keep", self.positive_number("the number of snapshots")?.into()));
                self.expect("SNAPSHOTS")?;
            }
            if !has_count || self.peek() != Token::EOF {
                retention.push(("max-snapshot-age-ms", self.duration_ms()?));
            }
        }
        if retention.iter().any(|(_, amount)| *amount == 0) {
            return plan_err!("a {kind} must be retained for more than no time");
        }
        Ok(Alteration::CreateReference(NewReference { kind, name, version, retention, if_taken }))
    }

    /// It keeps its letter case, since `VERSION AS OF` takes it as text.
    fn reference_name(&mut self) -> Result<String> {
        Ok(self.inner.parser.parse_identifier()?.value)
    }

    fn new_partition_field(&mut self) -> Result<Alteration> {
        Ok(Alteration::AddPartitionField(self.term()?, self.takes("AS").then(|| self.name()).transpose()?))
    }

    fn new_column(&mut self) -> Result<Alteration> {
        self.takes("ADD COLUMN");
        let (if_not_exists, mut parent) = (self.takes("IF NOT EXISTS"), self.column_path()?);
        let mut field = self.column(parent.pop().unwrap_or_default(), parent.len() + 1)?;
        field.initial_default = field.write_default.clone();
        Ok(Alteration::AddColumn { parent, field, position: self.position()?, if_not_exists })
    }

    fn position(&mut self) -> Result<Option<ColumnPosition>> {
        if self.takes("FIRST") {
            return Ok(Some(ColumnPosition::First));
        }
        self.takes("AFTER").then(|| self.name().map(ColumnPosition::After)).transpose()
    }

    fn column_change(&mut self) -> Result<Alteration> {
        let column = self.column_path()?;
        if self.takes("TYPE") || self.takes("SET DATA TYPE") {
            Ok(Alteration::SetType(column, self.data_type(1)?))
        } else if self.takes("DROP NOT NULL") {
            Ok(Alteration::DropNotNull(column))
        } else if self.takes("COMMENT") {
            Ok(Alteration::SetComment(column, self.text()?))
        } else if self.sees("SET NOT NULL") {
            plan_err!("column \"{}\" cannot become NOT NULL: its files may hold NULL", column.join("."))
        } else {
            let position = self.position()?;
            position.map_or_else(
                || self.expected("TYPE, DROP NOT NULL, COMMENT, FIRST or AFTER"),
                |position| Ok(Alteration::MoveColumn(column, position)),
            )
        }
    }

    fn write_order(&mut self) -> Result<Vec<Alteration>> {
        let (by_partition, locally) = (self.takes("DISTRIBUTED BY PARTITION"), self.takes("LOCALLY"));
        let keys = match () {
            () if self.takes("ORDERED BY") => self.list(Self::sort_key)?,
            () if self.takes("UNORDERED") || by_partition => vec![],
            () => return self.expected("ORDERED BY or UNORDERED"),
        };
        let set_mode = |mode: &str| Alteration::SetProperties([(DISTRIBUTION_MODE.into(), mode.into())].into());
        let mode = match () {
            () if by_partition => set_mode("hash"),
            () if locally => set_mode("none"),
            () if keys.is_empty() => Alteration::UnsetProperties(vec![DISTRIBUTION_MODE.into()]),
            () => set_mode("range"),
        };
        Ok(vec![Alteration::OrderBy(keys), mode])
    }

    pub(super) fn sort_key(&mut self) -> Result<SortKey> {
        let term = self.term()?;
        let direction = if !self.takes("ASC") && self.takes("DESC") { Direction::Desc } else { Direction::Asc };
        let nulls_first = self.takes("NULLS FIRST") || (!self.takes("NULLS LAST") && direction == Direction::Asc);
        Ok(SortKey {
            term,
            direction,
            null_order: if nulls_first { NullOrder::NullsFirst } else { NullOrder::NullsLast },
        })
    }
}
