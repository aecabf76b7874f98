//! Every integration test, in one binary so that it links once.

mod api;
mod avro;
mod chunk_copy;
mod fixtures;
mod layers;
mod loading;
mod manual;
mod model;
#[cfg(feature = "shell")]
mod shell;
mod sql_tests;
mod support;
mod tables;
mod writers;
