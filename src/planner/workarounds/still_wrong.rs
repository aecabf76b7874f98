//! The check behind each workaround's test.

/// Fails if plain DataFusion gives `right` as the query's one value. `t` has the rows (1, 1), (2, 1), (3, 2) and (4, NULL).
#[cfg(test)]
pub(crate) fn still_wrong(query: &str, right: &str) {
    use datafusion::arrow::util::display::array_value_to_string;
    use datafusion::prelude::{SessionConfig, SessionContext};
    let answer = tokio::runtime::Runtime::new().expect("a runtime").block_on(async {
        let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        context.sql("CREATE TABLE t (id BIGINT, a BIGINT) AS VALUES (1, 1), (2, 1), (3, 2), (4, NULL)").await?;
        context.sql(query).await?.collect().await
    });
    let answer = match answer {
        Ok(batches) => batches
            .iter()
            .find(|batch| batch.num_rows() > 0)
            .map_or("no row".into(), |batch| array_value_to_string(batch.column(0), 0).expect("a value")),
        Err(datafusion::common::DataFusionError::SQL(error, _)) => panic!("{query} does not parse: {error}"),
        Err(_) => "an error".to_owned(),
    };
    assert_ne!(answer, right, "DataFusion now gets this right, so its workaround may go: {query}");
}
