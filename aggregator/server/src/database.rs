//! Queries of the store, which block, from tasks, which must not.

use gpuwatch_store::{Queries, Store, StoreError};
use tokio::{sync::Semaphore, task::spawn_blocking};
use tonic::Status;

static TURNS: Semaphore = Semaphore::const_new(4);

pub async fn query<T: Send + 'static>(
    store: &Store,
    work: impl FnOnce(&Queries) -> Result<T, StoreError> + Send + 'static,
) -> Result<T, Status> {
    let (turn, store) = (TURNS.acquire().await, store.clone());
    let work = move || {
        let _turn = turn;
        work(store.queries())
    };
    let result = spawn_blocking(work).await.unwrap_or(Err(StoreError::Closed));
    result.map_err(|error| Status::internal(error.to_string()))
}
