//! Limits on chains of operators. The parser makes a chain a tree of the same depth, which even to free takes stack.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::planner::MOST_DEPTH;

const MOST_CONDITIONS: usize = 10_000;
const MOST_TABLES: usize = 1000;

/// The lengths of the chains inside one pair of brackets.
#[derive(Clone, Copy, Default)]
struct Lengths {
    conditions: usize,
    operators: usize,
    tables: usize,
}

impl Lengths {
    fn combined(self, other: Self, by: fn(usize, usize) -> usize) -> Self {
        Self {
            conditions: by(self.conditions, other.conditions),
            operators: by(self.operators, other.operators),
            tables: by(self.tables, other.tables),
        }
    }
}

#[derive(Default)]
struct Level {
    current: Lengths,
    /// The most inside any brackets of the current chain, which add to its depth.
    inner: Lengths,
    most: Lengths,
}

pub(crate) fn check_lengths(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::*;
    let (mut level, mut outer) = (Level::default(), vec![]);
    for TokenWithSpan { token, span } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { NoKeyword };
        match (token, keyword) {
            (Token::LParen, _) => outer.push(std::mem::take(&mut level)),
            (Token::RParen, _) => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.inner = level.inner.combined(closed.most, usize::max);
            }
            (Token::Comma, _) | (_, WHEN | THEN | ELSE | SELECT | WHERE | ON) => {
                level.current = Lengths { tables: level.current.tables, ..Lengths::default() };
                level.inner = Lengths { tables: level.inner.tables, ..Lengths::default() };
            }
            (_, AND | OR) => {
                (level.current.operators, level.inner.operators) = (0, 0);
                level.current.conditions += 1;
            }
            (_, UNION | EXCEPT | INTERSECT | JOIN) | (Token::VerticalBarRightAngleBracket, _) => {
                level.current.tables += 1
            }
            (
                _,
                IS | IN | LIKE | ILIKE | SIMILAR | RLIKE | REGEXP | BETWEEN | XOR | DIV | AT | COLLATE | NOTNULL
                | OVERLAPS | OPERATOR,
            ) => {
                level.current.operators += 1;
            }
            (
                Token::Word(_)
                | Token::Number(..)
                | Token::SingleQuotedString(_)
                | Token::Period
                | Token::Placeholder(_),
                _,
            ) => {}
            _ => level.current.operators += 1,
        }
        level.most = level.most.combined(level.current.combined(level.inner, usize::saturating_add), usize::max);
        let (place, Lengths { conditions, operators, tables }) = (span.start, level.most);
        if conditions > MOST_CONDITIONS {
            return plan_err!("a condition may have at most {MOST_CONDITIONS} ANDs and ORs{place}; use IN, or a join");
        } else if operators > MOST_DEPTH {
            return plan_err!("an expression may have at most {MOST_DEPTH} operators in a row{place}");
        } else if tables > MOST_TABLES {
            return plan_err!("a query may have at most {MOST_TABLES} joins and set operations in a row{place}");
        }
    }
    Ok(())
}
