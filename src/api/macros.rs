//! What the builders and their examples have in common.

/// Lets a builder be awaited, which calls its `run`.
macro_rules! awaitable {
    ($builder:ty => $output:ty) => {
        impl IntoFuture for $builder {
            type Output = datafusion::common::Result<$output>;
            type IntoFuture = futures::future::BoxFuture<'static, Self::Output>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(self.run())
            }
        }
    };
}

/// The hidden start of an example: the table `orders` has the ids 0 to 9, each at the price 10.
macro_rules! setup {
    () => {
        r#"# use datafusion_serac::datafusion::prelude::*;
# use datafusion_serac::*;
# #[tokio::main] async fn main() -> datafusion_serac::datafusion::error::Result<()> {
# let (folder, context) = (tempfile::tempdir()?, SessionContext::new());
# register(&context);
# context.register_warehouse("datafusion", &folder.path().to_string_lossy())?;
# context.serac_sql("CREATE TABLE orders AS SELECT value AS id, 10 AS price FROM range(10)").await?;
# let orders = context.serac_table("orders").await?;"#
    };
}

pub(super) use awaitable;
pub(super) use setup;
