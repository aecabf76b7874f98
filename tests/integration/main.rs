//! Every integration test, in one binary so that it links once.

mod api;
mod fixtures;
mod model;
mod sql_tests;
mod support;
