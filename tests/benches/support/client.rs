//! A gRPC client of the public API, over TCP.

use tonic::{Request, Streaming, client::Grpc, transport::Channel};
use tonic_prost::ProstCodec;

/// Opens a stream on a connection of its own. `Reply` may have only the fields that are wanted.
pub async fn stream<Reply: prost::Message + Default + 'static>(
    (address, token): (&str, &str),
    method: &str,
    request: impl prost::Message + 'static,
) -> Streaming<Reply> {
    let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect().await;
    let mut client = Grpc::new(channel.unwrap()).max_decoding_message_size(usize::MAX);
    let mut request = Request::new(request);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    let path = format!("/gpuwatch.v1.FleetService/{method}").parse().unwrap();
    client.ready().await.unwrap();
    client.server_streaming(request, path, ProstCodec::default()).await.unwrap().into_inner()
}
