//! Accepts the server's TCP connections, and keeps them well below the limit of open files, so that
//! its database, its hosts and its owner's commands always have descriptors.

mod table;

use std::{
    io::{self, IoSlice},
    os::fd::AsFd,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use async_stream::stream;
use futures_util::{FutureExt, Stream};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::sleep,
};
use tonic::transport::server::{Connected, TlsConnectInfo};

use self::table::{Id, Table};

/// How many may have been told to close, and not yet have done so.
const CLOSING_AT_ONCE: usize = 16;
/// Without it, a server that is out of descriptors would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Its reads and writes fail once it has had to give way.
pub struct Connection {
    tcp: TcpStream,
    place: Place,
    /// `None` once it has given way.
    eviction: Option<oneshot::Receiver<()>>,
    _descriptor: OwnedSemaphorePermit,
}

/// A connection's place among the others. Each request on it carries a copy.
#[derive(Clone)]
pub struct Place {
    table: Arc<Mutex<Table<oneshot::Sender<()>>>>,
    id: Id,
}

/// `capacity` is how many may be open at once.
pub fn accept(listener: TcpListener, capacity: usize) -> impl Stream<Item = Connection> {
    let table = Arc::new(Mutex::new(Table::new(capacity)));
    let descriptors = Arc::new(Semaphore::new(capacity + CLOSING_AT_ONCE));
    stream! {
        for serial in 0.. {
            let Ok(_descriptor) = descriptors.clone().acquire_owned().await else { return };
            let Some((tcp, peer)) = or_pause(listener.accept().await).await else { continue };
            // It only costs a little delay if this fails.
            let _ = tcp.set_nodelay(true);
            let (id, (keeper, eviction)) = (Id { address: peer.ip(), serial }, oneshot::channel());
            table.lock().add(id, keeper);
            let place = Place { table: table.clone(), id };
            yield Connection { tcp, place, eviction: Some(eviction), _descriptor };
        }
    }
}

/// What has been accepted or, after a pause, nothing.
pub async fn or_pause<T>(accepted: io::Result<T>) -> Option<T> {
    if accepted.is_err() {
        sleep(PAUSE_AFTER_ERROR).await;
    }
    accepted.ok()
}

impl Place {
    /// That of the connection that a request has come on, unless that is the owner's socket.
    pub fn of(request: &hyper::http::Extensions) -> Option<&Self> {
        request.get().or_else(|| Some(request.get::<TlsConnectInfo<Self>>()?.get_ref()))
    }

    /// Says whose connection it has proved to be, so that it no longer gives way.
    pub fn recognise(&self, caller: &str) {
        self.table.lock().recognise(self.id, caller);
    }
}

impl Connection {
    /// Waits for the first byte, and leaves it unread.
    pub async fn first_byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        let peek = |context: &mut Context<'_>| {
            self.open(context)?.poll_peek(context, &mut ReadBuf::new(&mut byte))
        };
        std::future::poll_fn(peek).await?;
        Ok(byte[0])
    }

    /// From now on its bytes wake the calling task's runtime, and not the one that accepted it.
    pub fn move_to_this_runtime(&mut self) -> io::Result<()> {
        self.tcp = TcpStream::from_std(self.tcp.as_fd().try_clone_to_owned()?.into())?;
        Ok(())
    }

    /// Also has the task woken if it has to give way later.
    fn open(&mut self, context: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        self.eviction.take_if(|eviction| eviction.poll_unpin(context).is_ready());
        match self.eviction {
            Some(_) => Ok(Pin::new(&mut self.tcp)),
            None => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.place.table.lock().remove(self.place.id);
    }
}

impl Connected for Connection {
    type ConnectInfo = Place;

    fn connect_info(&self) -> Place {
        self.place.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().open(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().open(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.get_mut().open(context)?.poll_write_vectored(context, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.tcp.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().open(context)?.poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().open(context)?.poll_shutdown(context)
    }
}
