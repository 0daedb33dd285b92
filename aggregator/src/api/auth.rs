//! Who may call.

use std::sync::Arc;

use subtle::ConstantTimeEq;
use tonic::{Request, Status, service::Interceptor};

#[derive(Clone)]
pub enum Gate {
    /// The socket's permissions have already decided.
    Owner,
    Token(Arc<str>),
}

impl Interceptor for Gate {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Self::Token(token) = self else { return Ok(request) };
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let offered = header.and_then(|header| header.split_once(' '));
        let problem = match offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, offered)) if offered.trim().as_bytes().ct_eq(token.as_bytes()).into() => {
                return Ok(request);
            }
            Some(_) => "the token is wrong",
            None => "a token is needed, as `authorization: Bearer TOKEN`",
        };
        Err(Status::unauthenticated(format!(
            "{problem}. It is in the file `token` in the server's state directory"
        )))
    }
}
