//! The arguments of a call, by name or by position.

use std::collections::{BTreeMap, HashMap};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use crate::planner::constant_value;
use crate::sql::parser::SqlParser;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Number,
    Flag,
    Time,
    Numbers,
    Texts,
    Map,
}

enum Value {
    Text(String),
    /// A time is one of milliseconds.
    Number(i64),
    Flag(bool),
    List(Vec<Value>),
    Map(BTreeMap<String, String>),
}

/// NULL is the same as no argument.
pub(super) struct Arguments {
    procedure: &'static str,
    values: HashMap<&'static str, Value>,
}

impl SqlParser<'_> {
    pub(super) fn arguments(
        &mut self,
        procedure: &'static str,
        parameters: &[(&'static str, Kind)],
    ) -> Result<Arguments> {
        let (mut values, mut given, mut has_named) = (HashMap::new(), vec![], false);
        let known = || parameters.iter().map(|(name, _)| name).join(", ");
        self.expect_token(Token::LParen)?;
        while !self.takes_token(Token::RParen) {
            if !given.is_empty() {
                self.expect_token(Token::Comma)?;
            }
            let (name, kind) = if self.inner.parser.peek_nth_token_ref(1).token == Token::RArrow {
                let name = self.name()?;
                has_named = self.takes_token(Token::RArrow);
                let parameter = parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(&name));
                parameter.ok_or_else(|| {
                    plan_datafusion_err!("{procedure} has no argument {name}; expected one of: {}", known())
                })?
            } else if has_named {
                return plan_err!("an argument without a name cannot follow one that has a name");
            } else {
                parameters
                    .get(given.len())
                    .ok_or_else(|| plan_datafusion_err!("{procedure} takes only these arguments: {}", known()))?
            };
            if given.contains(name) {
                return plan_err!("the argument {name} is given twice");
            }
            given.push(*name);
            if !self.takes("NULL") {
                values.insert(*name, self.value(name, *kind)?);
            }
        }
        Ok(Arguments { procedure, values })
    }

    fn value(&mut self, name: &str, kind: Kind) -> Result<Value> {
        match kind {
            Kind::Time => return self.time_ms().map(Value::Number),
            Kind::Numbers | Kind::Texts => {
                self.takes("ARRAY");
                let item = if kind == Kind::Numbers { Kind::Number } else { Kind::Text };
                return self.items(|parser| parser.value(name, item)).map(Value::List);
            }
            Kind::Map => return self.map(name).map(Value::Map),
            _ => {}
        }
        let value = self.constant(name)?;
        match (kind, &value, value.cast_to(&DataType::Int64)) {
            (Kind::Text, ..) if let Some(Some(text)) = value.try_as_str() => Ok(Value::Text(text.into())),
            (Kind::Flag, ScalarValue::Boolean(Some(flag)), _) => Ok(Value::Flag(*flag)),
            (Kind::Number, _, Ok(ScalarValue::Int64(Some(number)))) if value.data_type().is_integer() => {
                Ok(Value::Number(number))
            }
            (Kind::Text, ..) => plan_err!("the argument {name} takes text in single quotes, not {value}"),
            (Kind::Flag, ..) => plan_err!("the argument {name} takes true or false, not {value}"),
            _ => plan_err!("the argument {name} takes a whole number, not {value}"),
        }
    }

    /// `map('key', 'value', …)`
    fn map(&mut self, name: &str) -> Result<BTreeMap<String, String>> {
        self.expect("MAP")?;
        let items =
            self.items(|parser| parser.constant(name)?.cast_to(&DataType::Utf8).map(|text| text.to_string()))?;
        let map: BTreeMap<_, _> = items.iter().cloned().tuples().collect();
        match 2 * map.len() == items.len() {
            true => Ok(map),
            false => plan_err!("the argument {name} takes map('key', 'value', …), with each key once"),
        }
    }

    /// In parentheses or brackets.
    fn items<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let end = if self.takes_token(Token::LBracket) {
            Token::RBracket
        } else {
            self.expect_token(Token::LParen).map(|()| Token::RParen)?
        };
        let items = if self.peek() == end { vec![] } else { self.separated(Token::Comma, item)? };
        self.expect_token(end).map(|()| items)
    }

    fn constant(&mut self, name: &str) -> Result<ScalarValue> {
        let sql = self.expression(0)?;
        let value = self.state.create_logical_expr_from_sql_expr(sql.clone(), &DFSchema::empty());
        let value = value.and_then(|value| constant_value(value, self.state.config_options())).ok().flatten();
        value
            .filter(|value| !value.is_null())
            .ok_or_else(|| plan_datafusion_err!("the argument {name} takes a constant, not {sql}"))
    }
}

impl Arguments {
    pub(super) fn required<T>(&self, name: &str, get: impl FnOnce(&Self, &str) -> Option<T>) -> Result<T> {
        get(self, name).ok_or_else(|| plan_datafusion_err!("{} needs the argument {name}", self.procedure))
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        if let Value::Text(text) = self.values.get(name)? { Some(text.clone()) } else { None }
    }

    pub(super) fn number(&self, name: &str) -> Option<i64> {
        if let Value::Number(number) = self.values.get(name)? { Some(*number) } else { None }
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        matches!(self.values.get(name), Some(Value::Flag(true)))
    }

    pub(super) fn numbers(&self, name: &str) -> Vec<i64> {
        let Some(Value::List(items)) = self.values.get(name) else { return vec![] };
        items.iter().filter_map(|item| if let Value::Number(number) = item { Some(*number) } else { None }).collect()
    }

    pub(super) fn map(&self, name: &str) -> BTreeMap<String, String> {
        if let Some(Value::Map(map)) = self.values.get(name) { map.clone() } else { BTreeMap::new() }
    }

    /// For those that would change what the procedure does, in ways that Serac lacks.
    pub(super) fn refuse(&self, names: &[&str]) -> Result<()> {
        match names
            .iter()
            .find(|name| self.values.get(**name).is_some_and(|value| !matches!(value, Value::Flag(false))))
        {
            Some(name) => not_impl_err!("Serac's {} does not support the argument {name}", self.procedure),
            None => Ok(()),
        }
    }
}
