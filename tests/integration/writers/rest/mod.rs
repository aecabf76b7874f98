//! The REST catalog, against a mock on loopback.

mod auth;
mod catalog;
mod commits;
mod names;
mod no_effect;
mod secrets;
mod server;
mod transactions;
