//! Reading remote files ahead of the rows that are asked for.

use std::collections::VecDeque;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::tasks::FileTask;
use crate::runtime::Window;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The rows of `tasks`, in order. Each comes with the bytes that it holds while it waits with its first batch.
pub(super) fn read_ahead<F>(
    tasks: VecDeque<(FileTask, usize)>,
    window: Window<Batches>,
    read: impl Fn(FileTask) -> F + Send + 'static,
) -> Batches
where
    F: Future<Output = Result<Batches>> + Send + 'static,
{
    let files = stream::try_unfold((tasks, window, read), |(mut tasks, mut window, read)| async move {
        fill(&mut window, &mut tasks, &read);
        let Some(batches) = window.next().await? else { return Result::<_>::Ok(None) };
        // One that is too large to wait beside another must not start before this one has been read.
        if tasks.front().is_some_and(|(_, bytes)| *bytes <= window.most_bytes) {
            fill(&mut window, &mut tasks, &read);
            // Their requests must leave before this thread turns to the rows.
            tokio::task::yield_now().await;
        }
        Ok(Some((batches, (tasks, window, read))))
    });
    files.try_flatten().boxed()
}

fn fill<F>(window: &mut Window<Batches>, tasks: &mut VecDeque<(FileTask, usize)>, read: &impl Fn(FileTask) -> F)
where
    F: Future<Output = Result<Batches>> + Send + 'static,
{
    while let Some((task, bytes)) = tasks.pop_front_if(|(_, bytes)| window.has_room(*bytes)) {
        let opened = read(task);
        window.start(bytes, async move {
            let mut batches = opened.await?;
            Ok(match batches.try_next().await? {
                Some(first) => stream::iter([Ok(first)]).chain(batches).boxed(),
                None => stream::empty().boxed(),
            })
        });
    }
}
