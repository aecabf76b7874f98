//! `JOIN … USING`. The standard merges the two columns into one, which comes first. The planner picks one of them.
//!
//! Where it is plain from the text which tables have a column, the join is written out with `ON`. What is left goes
//! to the planner, and is refused afterwards if it may have picked the wrong one.

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableWithJoins, VisitMut,
    WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::expressions::{call, each_own_part};
use super::queries::selects;
use crate::sql::words::normalize;

pub(super) fn merge_columns(state: &SessionState, query: &mut Query) -> Result<()> {
    let is_one_select = matches!(*query.body, SetExpr::Select(_));
    for select in selects(&mut query.body) {
        let [from] = select.from.as_slice() else { continue };
        let has_options =
            |item: &SelectItem| matches!(item, SelectItem::Wildcard(options) if !options.to_string().is_empty());
        let Some(merged) = Merged::of(state, from).filter(|_| !select.projection.iter().any(has_options)) else {
            continue;
        };
        let is_output = |name: &Ident, select: &Select| {
            let has_name = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if merged.is_same(alias, name));
            select.projection.iter().any(has_name)
        };
        select.projection =
            std::mem::take(&mut select.projection).into_iter().flat_map(|item| merged.items(item)).collect();
        merged.substitute(&mut select.projection, &|_| true);
        merged.substitute(&mut select.selection, &|_| true);
        merged.substitute(&mut select.group_by, &|_| true);
        merged.substitute(&mut select.having, &|_| true);
        merged.substitute(&mut select.qualify, &|_| true);
        merged.substitute(&mut select.distinct, &|_| true);
        if is_one_select {
            merged.substitute(&mut query.order_by, &|name| select.distinct.is_some() || !is_output(name, select));
        }
        select.from = vec![merged.from];
    }
    Ok(())
}

struct Merged<'a> {
    state: &'a SessionState,
    /// With `ON` for each `USING`.
    from: TableWithJoins,
    /// Each merged column and its value, in the order of `*`.
    columns: Vec<(Ident, Expr)>,
    /// Each table, and its columns that have been merged.
    tables: Vec<(Vec<Ident>, Vec<Ident>)>,
}

impl<'a> Merged<'a> {
    /// `None` without a `USING`, or if it is not known which table has one of its columns.
    fn of(state: &'a SessionState, from: &TableWithJoins) -> Option<Self> {
        use JoinOperator::*;
        let has_using = |join: &&ast::Join| {
            matches!(&join.join_operator, Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
                if matches!(on, JoinConstraint::Using(_)))
        };
        from.joins.iter().find(has_using)?;
        let mut merged =
            Self { state, from: from.clone(), columns: vec![], tables: vec![(name_of(&from.relation)?, vec![])] };
        for mut join in std::mem::take(&mut merged.from.joins) {
            let (keeps_left, keeps_right, constraint) = match &mut join.join_operator {
                Join(on) | Inner(on) | CrossJoin(on) | Left(on) | LeftOuter(on) => (true, false, on),
                Right(on) | RightOuter(on) => (false, true, on),
                FullOuter(on) => (true, true, on),
                _ => return None,
            };
            let table = name_of(&join.relation)?;
            let names: Vec<_> = match constraint {
                JoinConstraint::Using(names) => names
                    .iter()
                    .map(|name| name.0.iter().exactly_one().ok()?.as_ident().cloned())
                    .collect::<Option<_>>()?,
                JoinConstraint::Natural => return None,
                _ => vec![],
            };
            merged.substitute(constraint, &|_| true);
            let (mut equalities, mut columns) = (vec![], vec![]);
            for name in &names {
                let of = |table: &[Ident]| Expr::CompoundIdentifier([table, std::slice::from_ref(name)].concat());
                let left = match merged.columns.iter().position(|(own, _)| merged.is_same(own, name)) {
                    Some(at) => merged.columns.remove(at).1,
                    None => {
                        let (only, own) = merged.tables.iter_mut().exactly_one().ok()?;
                        own.push(name.clone());
                        of(only)
                    }
                };
                equalities.push(Expr::BinaryOp {
                    left: left.clone().into(),
                    op: BinaryOperator::Eq,
                    right: of(&table).into(),
                });
                columns.push((
                    name.clone(),
                    match (keeps_left, keeps_right) {
                        (true, true) => call("coalesce", vec![left, of(&table)]),
                        (true, false) => left,
                        _ => of(&table),
                    },
                ));
            }
            let both = |left: Expr, right: Expr| Expr::BinaryOp {
                left: left.into(),
                op: BinaryOperator::And,
                right: right.into(),
            };
            equalities.into_iter().reduce(both).into_iter().for_each(|all| *constraint = JoinConstraint::On(all));
            merged.columns.splice(..0, columns);
            merged.tables.push((table, names));
            merged.from.joins.push(join);
        }
        Some(merged)
    }

    fn is_same(&self, one: &Ident, other: &Ident) -> bool {
        normalize(self.state, one) == normalize(self.state, other)
    }

    /// A merged column keeps its name, and `*` has it once.
    fn items(&self, item: SelectItem) -> Vec<SelectItem> {
        let named =
            |(name, value): &(Ident, Expr)| SelectItem::ExprWithAlias { expr: value.clone(), alias: name.clone() };
        let rest = |(table, merged): &(Vec<Ident>, Vec<Ident>)| {
            let merged = merged.iter().map(|name| ObjectName::from(vec![name.clone()])).collect_vec();
            let opt_exclude = (!merged.is_empty()).then_some(ExcludeSelectItem::Multiple(merged));
            let options = WildcardAdditionalOptions { opt_exclude, ..Default::default() };
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table.clone().into()), options)
        };
        match &item {
            SelectItem::Wildcard(_) => self.columns.iter().map(named).chain(self.tables.iter().map(rest)).collect(),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
                vec![self.columns.iter().find(|(own, _)| self.is_same(own, name)).map_or(item.clone(), named)]
            }
            _ => vec![item],
        }
    }

    fn substitute(&self, clause: &mut impl VisitMut, applies: &dyn Fn(&Ident) -> bool) {
        each_own_part(clause, &mut |part| {
            let Expr::Identifier(name) = part else { return };
            if let Some((_, value)) = self.columns.iter().find(|(own, _)| self.is_same(own, name) && applies(name)) {
                *part = value.clone();
            }
        });
    }
}

fn name_of(relation: &TableFactor) -> Option<Vec<Ident>> {
    match relation {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(vec![alias.name.clone()])
        }
        TableFactor::Table { name, args: None, .. } => {
            // A name that holds a path or a version is not the one that its columns get.
            let last =
                name.0.last()?.as_ident().filter(|last| last.quote_style != Some('\'') && !last.value.contains(' '))?;
            Some(vec![last.clone()])
        }
        _ => None,
    }
}
