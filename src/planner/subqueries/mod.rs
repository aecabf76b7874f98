//! Turns subqueries into joins, so that none of DataFusion's rules for them is needed.
//!
//! The method is that of Neumann and Kemper's "Unnesting Arbitrary Queries". A correlated subquery is
//! computed once for each distinct combination of the outer values that it uses, its *domain*, and the
//! outer rows are joined to the result by those values. The outermost subquery goes first, so that every
//! free reference of a subquery is to the rows that it is being joined to.
//!
//! | File | Job |
//! |---|---|
//! | `lateral` | Finds the `LATERAL` relations. |
//! | `outer` | Finds the outer values of a subquery. |
//! | `tie` | Makes a subquery a relation with join keys, without the domain where an equality can stand in for it. |
//! | `push` | Moves the join with the domain down through each kind of operator. |
//! | `lift` | Joins the relation to the outer rows, and gives the value of `EXISTS` or of a scalar subquery. |
//! | `quantified` | `IN`, `ANY` and `ALL`, in three-valued logic. |
//! | `shared` | Computes once the rows that a plan uses twice. |

mod lateral;
mod lift;
mod operators;
mod outer;
mod push;
mod quantified;
mod shared;
mod tie;
mod unnester;
mod values;

pub(crate) use self::lift::ONLY_ROW;
pub(crate) use self::operators::{have_work, unnest};
