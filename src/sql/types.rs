//! Column definitions, in Iceberg's types.

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, not_impl_err, plan_err};
use datafusion::logical_expr::{Expr, Volatility};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::parser::SqlParser;
use crate::iceberg::{Field, MAX_FIXED_LENGTH, MAX_NESTING, Type, default_json};
use crate::planner::{assignable, constant_value};

impl SqlParser<'_> {
    /// A column's type and options. Field ids are left at 0.
    pub(super) fn column(&mut self, name: String, depth: usize) -> Result<Field> {
        let mut field = Field::optional(0, name, self.data_type(depth)?);
        let mut given = vec![];
        while !self.has_spare_bracket {
            if let Some(option) =
                ["NOT NULL", "NULL", "COMMENT", "DEFAULT"].into_iter().find(|option| self.takes(option))
            {
                match option {
                    "COMMENT" => field.doc = Some(self.text()?),
                    "DEFAULT" => field.write_default = self.default_value(&field)?,
                    _ => field.required = option == "NOT NULL",
                }
                let option = option.trim_start_matches("NOT ");
                if given.contains(&option) {
                    return plan_err!("column \"{}\" says {option} twice", field.name);
                }
                given.push(option);
            } else if ["PRIMARY KEY", "UNIQUE", "CHECK", "REFERENCES"].iter().any(|words| self.sees(words)) {
                return not_impl_err!(
                    "Iceberg enforces no constraint but NOT NULL, so column \"{}\" cannot have one",
                    field.name
                );
            } else {
                break;
            }
        }
        if field.required && field.field_type == Type::Unknown {
            return plan_err!("column \"{}\" is always NULL, so it cannot be NOT NULL", field.name);
        }
        Ok(field)
    }

    fn default_value(&mut self, field: &Field) -> Result<Option<serde_json::Value>> {
        // A whole expression would take a following NOT NULL for an operator.
        let no_columns = DFSchema::empty();
        let value = self.state.create_logical_expr_from_sql_expr(self.expression(40)?, &no_columns)?;
        let varies = |part: &Expr| {
            Ok(matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
        };
        if !value.exists(varies)?
            && let Some(value) = constant_value(assignable(value, field, &no_columns)?, self.state.config_options())?
        {
            return default_json(&value, &field.field_type);
        }
        plan_err!("the default value of column \"{}\" must be a constant", field.name)
    }

    pub(super) fn data_type(&mut self, depth: usize) -> Result<Type> {
        if depth > MAX_NESTING {
            return plan_err!("types may nest at most {MAX_NESTING} deep");
        }
        let Token::Word(word) = self.peek() else { return self.expected("a type") };
        self.inner.parser.advance_token();
        let name = word.value.to_ascii_uppercase();
        let mut parsed = match name.as_str() {
            "STRUCT" | "ROW" => Type::Struct(self.bracketed(|parser| {
                let name = parser.name()?;
                parser.takes_token(Token::Colon);
                parser.column(name, depth + 1)
            })?),
            "ARRAY" | "LIST" => {
                match <[_; 1]>::try_from(self.bracketed(|parser| parser.column("element".into(), depth + 1))?) {
                    Ok([element]) => Type::List(element.into()),
                    Err(_) => return plan_err!("{name} takes one type"),
                }
            }
            "MAP" => match <[_; 2]>::try_from(self.bracketed(|parser| parser.column("value".into(), depth + 1))?) {
                Ok([key, value]) => Type::Map([Field::required(0, "key", key.field_type), value].into()),
                Err(_) => return plan_err!("MAP takes two types"),
            },
            _ => self.primitive_type(&name)?,
        };
        for _ in depth..=MAX_NESTING {
            if self.has_spare_bracket || !self.takes_token(Token::LBracket) {
                break;
            }
            self.expect_token(Token::RBracket)?;
            parsed = Type::list(parsed);
        }
        Ok(parsed)
    }

    /// A list in angle brackets or parentheses.
    fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.peek() == Token::LParen {
            return self.list(item);
        }
        self.expect_token(Token::Lt)?;
        let items = self.separated(Token::Comma, item)?;
        if !std::mem::take(&mut self.has_spare_bracket) && !self.takes_token(Token::Gt) {
            self.has_spare_bracket = self.takes_token(Token::ShiftRight) || self.expected(">")?;
        }
        Ok(items)
    }

    fn primitive_type(&mut self, name: &str) -> Result<Type> {
        let _ = (name == "DOUBLE" && self.takes("PRECISION")) || (name.starts_with("CHAR") && self.takes("VARYING"));
        let numbers = if self.peek() == Token::LParen {
            self.list(|parser| Ok(parser.inner.parser.parse_literal_uint()?))?
        } else {
            vec![]
        };
        let is_unsigned = self.takes("UNSIGNED");
        let timestamp = |zoned| Type::Timestamp {
            nanos: name.ends_with("_NS") || numbers.first().is_some_and(|digits| *digits > 6),
            zoned,
        };
        Ok(match (name, numbers.as_slice()) {
            ("INT" | "INTEGER" | "INT4", []) if is_unsigned => Type::Long,
            ("BIGINT" | "INT8", []) if is_unsigned => Type::Decimal { precision: 20, scale: 0 },
            _ if is_unsigned => return not_impl_err!("only INT and BIGINT can be UNSIGNED in an Iceberg table"),
            ("BOOLEAN" | "BOOL", []) => Type::Boolean,
            ("INT" | "INTEGER" | "INT4" | "SMALLINT" | "INT2" | "TINYINT", []) => Type::Int,
            ("BIGINT" | "INT8" | "LONG", []) => Type::Long,
            ("FLOAT" | "FLOAT4" | "REAL", []) | ("FLOAT", [..=24]) => Type::Float,
            ("DOUBLE" | "FLOAT8", []) | ("FLOAT", [..=53]) => Type::Double,
            ("DECIMAL" | "NUMERIC", []) => Type::Decimal { precision: 38, scale: 10 },
            ("DECIMAL" | "NUMERIC", [precision @ 1..=38]) => Type::Decimal { precision: *precision as u8, scale: 0 },
            ("DECIMAL" | "NUMERIC", [precision @ 1..=38, scale]) if scale <= precision => {
                Type::Decimal { precision: *precision as u8, scale: *scale as i8 }
            }
            ("DECIMAL" | "NUMERIC", _) => {
                return plan_err!("a decimal takes a precision from 1 to 38, and a scale from 0 to that");
            }
            ("DATE", []) => Type::Date,
            ("TIME", [] | [6]) => Type::Time,
            ("TIMESTAMP", [] | [6..=9]) => timestamp(!self.takes("WITHOUT TIME ZONE") && self.takes("WITH TIME ZONE")),
            ("TIMESTAMP_NS" | "TIMESTAMP_NTZ" | "DATETIME", [] | [6..=9]) => timestamp(false),
            ("TIMESTAMPTZ" | "TIMESTAMPTZ_NS" | "TIMESTAMP_LTZ", [] | [6..=9]) => timestamp(true),
            (_, [0..=5]) if name.contains("TIME") => {
                return not_impl_err!(
                    "Iceberg keeps six digits of a second and would not round to fewer; write {name} without a precision"
                );
            }
            ("STRING" | "TEXT" | "VARCHAR" | "CHAR" | "CHARACTER", _) => Type::String,
            ("UUID", []) => Type::Uuid,
            ("FIXED", [length]) if (1..=MAX_FIXED_LENGTH as u64).contains(length) => Type::Fixed(*length as i32),
            ("BINARY" | "VARBINARY" | "BYTEA" | "BLOB", []) => Type::Binary,
            ("UNKNOWN", []) => Type::Unknown,
            _ => {
                return not_impl_err!(
                    "the type {name} is not supported in an Iceberg table, or not with those arguments"
                );
            }
        })
    }
}

/// An Arrow type as SQL writes it, such as `BIGINT` or `ARRAY<STRING>`. One that SQL has no name for keeps Arrow's.
pub fn sql_type_name(of: &datafusion::arrow::datatypes::DataType) -> String {
    use datafusion::arrow::datatypes::DataType::*;
    match of {
        Int8 => "TINYINT".into(),
        Int16 => "SMALLINT".into(),
        UInt8 => "TINYINT UNSIGNED".into(),
        UInt16 => "SMALLINT UNSIGNED".into(),
        UInt32 => "INT UNSIGNED".into(),
        UInt64 => "BIGINT UNSIGNED".into(),
        Interval(_) | Duration(_) => "INTERVAL".into(),
        _ => Type::from_arrow("", of, 3).map_or_else(|_| of.to_string(), |own| own.to_sql()),
    }
}
