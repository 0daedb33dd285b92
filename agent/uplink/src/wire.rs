//! The stream that a connection runs over.

use tokio::io::{AsyncRead, AsyncWrite};

/// It is boxed, so that the agent carries one copy of HTTP/2 and not one for each kind of stream.
pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Wire for T {}
