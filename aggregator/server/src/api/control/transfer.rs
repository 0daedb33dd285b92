//! Files to and from hosts. The client reads and writes the local file, and does the retrying.

use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_deploy::{
    Remote,
    transfer::{self, Download, TransferError, Upload},
};
use gpuwatch_proto::{
    FileFacts, GetResponse, PutFile, PutRequest, Receipt, get_response::Part, put_request,
};
use tonic::{Status, Streaming};

const MESSAGE_BYTES: usize = 256 << 10;

pub async fn put(
    remote: Remote,
    PutFile { path, facts, .. }: PutFile,
    mut data: Streaming<PutRequest>,
) -> Result<Receipt, Status> {
    let FileFacts { name, size, mode } = facts.unwrap_or_default();
    let mut upload = Upload::begin(&remote, &path, &name).await.map_err(status)?;
    let mut received = 0;
    while let Some(PutRequest { part: Some(put_request::Part::Data(bytes)) }) =
        data.message().await?
    {
        received += bytes.len() as u64;
        upload.write(&bytes).await.map_err(status)?;
    }
    if received != size {
        return Err(status(TransferError::Differs("size")));
    }
    upload.finish(mode).await.map(receipt).map_err(status)
}

pub fn get(remote: Remote, path: String) -> impl Stream<Item = Result<GetResponse, Status>> {
    let reply = |part| GetResponse { part: Some(part) };
    try_stream! {
        let mut download = Download::begin(&remote, &path).await.map_err(status)?;
        // From what was asked for, so that a host cannot choose a local file's name.
        let name = path.rsplit('/').next().unwrap_or_default().into();
        yield reply(Part::Facts(FileFacts { name, size: download.size, mode: download.mode }));
        while let Some(piece) = download.next().await.map_err(status)? {
            for bytes in piece.chunks(MESSAGE_BYTES) {
                yield reply(Part::Data(bytes.into()));
            }
        }
        yield reply(Part::Receipt(download.finish().await.map(receipt).map_err(status)?));
    }
}

fn receipt(transfer::Receipt { path, bytes, sha256 }: transfer::Receipt) -> Receipt {
    Receipt { path, bytes, sha256 }
}

fn status(error: TransferError) -> Status {
    match &error {
        TransferError::Differs(_) => Status::data_loss(error.to_string()),
        TransferError::Shell(cause) if cause.may_pass() => Status::unavailable(error.to_string()),
        _ => Status::failed_precondition(error.to_string()),
    }
}
