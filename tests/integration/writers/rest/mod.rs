//! The REST catalog, against a mock on loopback.

mod auth;
mod catalog;
mod commits;
mod names;
mod secrets;
mod server;
