//! Which operator binds first.
//!
//! The parser takes all that follows `IS DISTINCT FROM` for its operand, and binds `||` like `*`.

use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Value};
use datafusion::sql::sqlparser::dialect::{Dialect, Precedence};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use super::brackets::with_inserted;
use crate::sql::words::is_word;

/// Marks a `SIMILAR TO` that stands for `IS DISTINCT FROM`. A real escape has one character.
const DISTINCT: &str = "IS DISTINCT FROM";

/// Spells each `IS DISTINCT FROM` as a `SIMILAR TO`, which the parser ends in the right place. Mending the tree would
/// be too late for a long list of them, each of which the parser nests inside the one before.
pub(crate) fn disguise_distinct(
    dialect: &dyn Dialect,
    tokens: Vec<TokenWithSpan>,
    most_depth: usize,
) -> Result<Vec<TokenWithSpan>> {
    let follows = |at: usize, words: &[&str]| {
        at >= words.len() && tokens[at - words.len()..at].iter().zip(words).all(|(token, word)| is_word(token, word))
    };
    let starts = (0..tokens.len())
        .filter(|at| follows(*at, &["IS", "DISTINCT", "FROM"]) || follows(*at, &["IS", "NOT", "DISTINCT", "FROM"]))
        .collect_vec();
    if starts.is_empty() {
        return Ok(tokens);
    }
    let mut parser = Parser::new(dialect).with_recursion_limit(most_depth).with_tokens_with_locations(tokens.clone());
    let (mut inserted, mut is_kept) = (vec![], vec![true; tokens.len()]);
    for start in starts {
        while parser.index() != start {
            if parser.index() < start { parser.advance_token() } else { parser.prev_token() }
        }
        parser.parse_subexpr(dialect.prec_value(Precedence::Is))?;
        let is_negated = follows(start, &["NOT", "DISTINCT", "FROM"]);
        is_kept[start - 3 - usize::from(is_negated)..start].fill(false);
        let words = ["NOT", "SIMILAR", "TO"].into_iter().skip(usize::from(!is_negated)).map(Token::make_keyword);
        inserted.extend(words.chain([Token::LParen]).map(|token| (start, token)));
        let closing = [Token::RParen, Token::make_keyword("ESCAPE"), Token::SingleQuotedString(DISTINCT.into())];
        inserted.extend(closing.map(|token| (parser.index().min(tokens.len()), token)));
    }
    Ok(with_inserted(tokens.into_iter().enumerate().filter(|(at, _)| is_kept[*at]), inserted))
}

/// Undoes [`disguise_distinct`].
pub(super) fn restore_distinct(expr: &mut Expr) {
    if let Expr::SimilarTo { negated, expr: left, pattern, escape_char: Some(escape) } = expr
        && matches!(&escape.value, Value::SingleQuotedString(text) if text == DISTINCT)
        && let Expr::Nested(right) = pattern.as_mut()
    {
        let [left, right] = [left, right].map(|side| std::mem::replace(side, Expr::value(Value::Null).into()));
        *expr = if *negated { Expr::IsNotDistinctFrom(left, right) } else { Expr::IsDistinctFrom(left, right) };
    }
}

/// PostgreSQL's order for `||`, and Spark's for the operators on bits.
fn rank(op: &BinaryOperator) -> Option<u8> {
    use BinaryOperator::*;
    Some(match op {
        Multiply | Divide | Modulo => 7,
        Plus | Minus => 6,
        StringConcat => 5,
        PGBitwiseShiftLeft | PGBitwiseShiftRight => 4,
        BitwiseAnd => 3,
        BitwiseXor => 2,
        BitwiseOr => 1,
        _ => return None,
    })
}

/// Builds anew the chain of operators that `expr` is the top of. One of AND or OR gets the least depth.
pub(super) fn regroup(expr: &mut Expr) {
    let Expr::BinaryOp { op, .. } = expr else { return };
    let op = op.clone();
    if matches!(op, BinaryOperator::And | BinaryOperator::Or) {
        let (operands, _) = flattened(expr, &|own| *own == op);
        let enclosed = |side: Expr| {
            if matches!(&side, Expr::BinaryOp { op: own, .. } if *own == op) { Expr::Nested(side.into()) } else { side }
        };
        let joined =
            |left, right| Expr::BinaryOp { left: enclosed(left).into(), op: op.clone(), right: enclosed(right).into() };
        operands.into_iter().tree_reduce(joined).into_iter().for_each(|tree| *expr = tree);
    } else if rank(&op).is_some() && is_misgrouped(expr) {
        let (operands, operators) = flattened(expr, &|own| rank(own).is_some());
        let mut operands = operands.into_iter();
        let (mut done, mut waiting) = (Vec::from_iter(operands.next()), Vec::<BinaryOperator>::new());
        for (op, operand) in operators.into_iter().map(Some).chain([None]).zip(operands.map(Some).chain([None])) {
            while let Some(earlier) = waiting.pop_if(|earlier| rank(earlier) >= op.as_ref().and_then(rank))
                && let (Some(right), Some(left)) = (done.pop(), done.pop())
            {
                done.push(Expr::BinaryOp { left: left.into(), op: earlier, right: right.into() });
            }
            waiting.extend(op);
            done.extend(operand);
        }
        done.pop().into_iter().for_each(|tree| *expr = tree);
    }
}

/// Whether an operator of the chain has one beneath it, without brackets, that should have come later.
fn is_misgrouped(chain: &Expr) -> bool {
    let mut pending = vec![chain];
    while let Some(part) = pending.pop() {
        let Expr::BinaryOp { left, op, right } = part else { continue };
        for side in [left, right] {
            if let Expr::BinaryOp { op: inner, .. } = side.as_ref()
                && rank(inner).is_some()
            {
                if rank(inner) < rank(op) {
                    return true;
                }
                pending.push(side);
            }
        }
    }
    false
}

/// Takes the operands and the operators out of a chain, in the order of the text.
fn flattened(chain: &mut Expr, is_link: &dyn Fn(&BinaryOperator) -> bool) -> (Vec<Expr>, Vec<BinaryOperator>) {
    let (mut operands, mut operators) = (vec![], vec![]);
    let mut pending = vec![(None, std::mem::replace(chain, Expr::value(Value::Null)))];
    while let Some((before, part)) = pending.pop() {
        operators.extend(before);
        match part {
            Expr::BinaryOp { left, op, right } if is_link(&op) => pending.extend([(Some(op), *right), (None, *left)]),
            other => operands.push(other),
        }
    }
    (operands, operators)
}
