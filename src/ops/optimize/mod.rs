//! OPTIMIZE

mod exec;
mod selection;

pub(crate) use self::exec::Optimize;
