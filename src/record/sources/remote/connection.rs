//! The exchange of packets with a GDB server.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use crate::formats::gdb::packet::{self, ACKNOWLEDGE, Message, REJECT};
use crate::support::error::{Error, Result};

/// For each answer, however much else the server sends meanwhile.
pub const TIMEOUT: Duration = Duration::from_secs(5);
const CLOSING_TIMEOUT: Duration = Duration::from_millis(200);
const MAX_PACKET_BYTES: usize = 64 << 10;
const MAX_RETRIES: u32 = 8;

pub struct Connection {
    /// As the user wrote it.
    address: String,
    stream: TcpStream,
    /// What has arrived and is not yet a whole message.
    pending: Vec<u8>,
    last_sent: Vec<u8>,
    /// Since the last packet that arrived whole.
    retries: u32,
    pub acknowledges: bool,
}

impl Connection {
    pub fn open(address: &str) -> Result<Self> {
        let stream = connect(address).map_err(|error| {
            let hint = "start the GDB server first, as with `openocd -f BOARD.cfg` or QEMU's `-gdb tcp:localhost:3333`";
            Error::new(format!("cannot connect to a GDB server at {address}: {error}"), hint)
        })?;
        let (pending, last_sent) = Default::default();
        Ok(Self { address: address.into(), stream, pending, last_sent, retries: 0, acknowledges: true })
    }

    /// `what` is what the server did.
    pub fn error(&self, what: &str, hint: &str) -> Error {
        Error::new(format!("the server at {} {what}", self.address), hint)
    }

    pub fn send(&mut self, payload: &str) -> Result<()> {
        self.last_sent = packet::frame(payload);
        self.write(&self.last_sent)
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        (&self.stream).write_all(bytes).map_err(|error| self.lost(&error))
    }

    pub fn receive(&mut self, deadline: Instant) -> Result<Vec<u8>> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            if let Some(payload) = self.take_packet()? {
                return Ok(payload);
            }
            if left.is_zero() {
                let hint = "check that this is its port for GDB, that no debugger is using it, and what its log says";
                return Err(self.error(&format!("did not answer within {} seconds", TIMEOUT.as_secs()), hint));
            }
            self.stream.set_read_timeout(Some(left)).map_err(|error| self.lost(&error))?;
            self.read()?;
        }
    }

    /// Those that have arrived already.
    pub fn arrived(&mut self) -> Result<Vec<Vec<u8>>> {
        self.stream.set_nonblocking(true).map_err(|error| self.lost(&error))?;
        let read = self.read();
        self.stream.set_nonblocking(false).map_err(|error| self.lost(&error))?;
        let payloads: Vec<_> = std::iter::from_fn(|| self.take_packet().transpose()).collect::<Result<_>>()?;
        if payloads.is_empty() { read.map(|()| payloads) } else { Ok(payloads) }
    }

    fn read(&mut self) -> Result<()> {
        let mut chunk = [0; 16 << 10];
        match self.stream.read(&mut chunk) {
            Ok(0) => return Err(self.lost(&ErrorKind::UnexpectedEof.into())),
            Ok(bytes) => self.pending.extend(&chunk[..bytes]),
            // gmonr may have been suspended beyond the deadline, and the answer be there.
            Err(error) if error.kind() == ErrorKind::Interrupted => return self.read(),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {}
            Err(error) => return Err(self.lost(&error)),
        }
        Ok(())
    }

    fn take_packet(&mut self) -> Result<Option<Vec<u8>>> {
        while let Some(message) = packet::take_message(&mut self.pending) {
            self.retries += 1;
            match message {
                Message::Packet(payload) => {
                    self.retries = 0;
                    // A server that has said its last may be gone, which the next request will show.
                    if self.acknowledges {
                        _ = self.write(ACKNOWLEDGE);
                    }
                    return Ok(Some(payload));
                }
                _ if self.retries > MAX_RETRIES || !self.acknowledges => return Err(self.garbled()),
                Message::Damaged => self.write(REJECT)?,
                Message::Rejection => self.write(&self.last_sent)?,
            }
        }
        if self.pending.len() > MAX_PACKET_BYTES { Err(self.garbled()) } else { Ok(None) }
    }

    pub fn garbled(&self) -> Error {
        self.error("sent something that is not GDB's remote protocol", "check that this is its port for GDB")
    }

    fn lost(&self, error: &io::Error) -> Error {
        let what = match error.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => "closed the connection",
            _ => &format!("can no longer be reached: {error}"),
        };
        self.error(what, "its log may say why. Most servers take only one debugger at a time")
    }
}

/// To close with bytes unread would reset the connection, and the server might lose the last request.
impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.stream.shutdown(Shutdown::Write);
        _ = self.stream.set_read_timeout(Some(CLOSING_TIMEOUT));
        let start = Instant::now();
        while start.elapsed() < CLOSING_TIMEOUT && self.stream.read(&mut [0; 4096]).is_ok_and(|bytes| bytes > 0) {}
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for candidate in address.to_socket_addrs()? {
        connected = connected.or_else(|_: io::Error| TcpStream::connect_timeout(&candidate, TIMEOUT));
    }
    let mut stream = connected?;
    stream.set_nodelay(true)?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    // GDB opens with this, and some servers wait for it.
    stream.write_all(ACKNOWLEDGE)?;
    Ok(stream)
}
