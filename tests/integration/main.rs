//! Every integration test, in one binary so that it links once.

mod api;
mod chunk_copy;
mod fixtures;
mod manual;
mod model;
mod sql_tests;
mod support;
mod writers;
