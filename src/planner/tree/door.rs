//! The two ways in which a statement arrives. Through `serac_sql` its text was read by Serac. Any other plan is what
//! DataFusion's parser has made of a text, which may not be what the text says.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Door {
    Serac,
    Plain,
}
