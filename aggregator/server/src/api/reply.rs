//! What the calls return, and the status that each kind of error becomes.

use futures_util::stream::BoxStream;
use tonic::{Response, Status};

use crate::fleet::Stopped;

pub type Reply<T> = Result<Response<T>, Status>;
pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub fn failed(error: anyhow::Error) -> Status {
    Status::unavailable(format!("{error:#}"))
}

impl From<Stopped> for Status {
    fn from(_: Stopped) -> Self {
        Self::unavailable("the aggregator is shutting down")
    }
}
