//! Makes DataFusion's planner read a statement as the standard does, or refuses the statement.
//!
//! The parser accepts the syntax of many engines, and the planner drops what it does not know. So each part of the
//! tree is either planned, rewritten here to something that is, or refused by name.

mod brackets;
mod expressions;
mod lateral_views;
mod limits;
mod mended;
mod mender;
mod precedence;
mod queries;
mod spark;
mod statements;
mod using;
mod windows;

pub(crate) use self::brackets::respell_leading_subqueries;
pub(crate) use self::expressions::each_own_part;
pub(crate) use self::limits::check_lengths;
pub(crate) use self::mended::Mended;
pub(crate) use self::mender::mend;
pub(crate) use self::precedence::disguise_distinct;
pub(crate) use self::statements::check_file_options;
