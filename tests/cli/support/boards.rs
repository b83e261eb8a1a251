//! GDB servers on loopback ports of the tests' own: QEMU's, and a mock that can misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::Child;
use std::thread::JoinHandle;

use goblin::elf::Elf;
use itertools::Itertools;

use super::Folder;

pub const INTERRUPT: &str = "\x03";
pub const STACK_POINTER: u32 = 0x2000_0ff0;

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

pub struct Qemu {
    pub address: String,
    process: Child,
}

impl Qemu {
    /// It gets the listening socket as its standard input, so that nothing else can take the port.
    pub fn start(folder: &Folder, command: &str) -> Self {
        let ((listener, address), (program, options)) = (listen(), command.split_once(' ').unwrap());
        let server = "-chardev socket,id=gdb,fd=0,server=on,wait=off,nodelay=on -gdb chardev:gdb";
        let mut command = folder.command(program, &format!("{options} -display none {server}"));
        Self { address, process: command.stdin(OwnedFd::from(listener)).spawn().unwrap() }
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Where the mock's Cortex-M is whenever it halts.
#[derive(Clone)]
pub struct Moment {
    pub pc: u32,
    pub lr: u32,
    /// From the stack pointer upwards.
    pub stack: Vec<u32>,
}

/// The mock's side of a connection.
pub struct Server {
    stream: TcpStream,
    firmware: Vec<u8>,
    pub moment: Moment,
    pub requests: Vec<String>,
    pub halts: usize,
    pub is_running: bool,
    pub acknowledges: bool,
}

pub struct Mock {
    pub address: String,
    thread: JoinHandle<Server>,
}

impl Mock {
    /// `intercept` sees each request first, and says whether it has dealt with it.
    pub fn start(
        firmware: Vec<u8>,
        moment: Moment,
        mut intercept: impl FnMut(&mut Server, &str) -> bool + Send + 'static,
    ) -> Self {
        let (listener, address) = listen();
        let thread = std::thread::spawn(move || {
            let stream = listener.accept().unwrap().0;
            stream.set_nodelay(true).unwrap();
            let (mut input, requests) = (BufReader::new(stream.try_clone().unwrap()), Vec::new());
            let mut server =
                Server { stream, firmware, moment, requests, halts: 0, is_running: false, acknowledges: true };
            while let Some(request) = next_request(&mut input) {
                server.take(&request);
                if !intercept(&mut server, &request) {
                    server.answer(&request);
                }
            }
            server
        });
        Self { address, thread }
    }

    /// Once the client has gone.
    pub fn finish(self) -> Server {
        self.thread.join().unwrap()
    }
}

fn next_request(input: &mut BufReader<TcpStream>) -> Option<String> {
    if input.bytes().map_while(Result::ok).find(|byte| b"$\x03".contains(byte))? != b'$' {
        return Some(INTERRUPT.into());
    }
    let (mut payload, mut stated) = (Vec::new(), [0; 2]);
    input.read_until(b'#', &mut payload).and(input.read_exact(&mut stated)).ok()?;
    let payload = String::from_utf8(payload).unwrap().replace('#', "");
    assert_eq!(checksum(&payload).as_bytes(), stated);
    Some(payload)
}

fn checksum(payload: &str) -> String {
    format!("{:02x}", payload.bytes().fold(0, u8::wrapping_add))
}

pub fn packet(payload: &str) -> String {
    format!("${payload}#{}", checksum(payload))
}

/// The address and the length in a request such as `m100,4`.
pub fn range_in(request: &str) -> (u32, u32) {
    let numbers = request.rsplit([':', 'm']).next().unwrap().split(',');
    numbers.map(|number| u32::from_str_radix(number, 16).unwrap()).collect_tuple().unwrap()
}

impl Server {
    pub fn write(&mut self, text: &str) {
        _ = self.stream.write_all(text.as_bytes());
    }

    pub fn send(&mut self, payload: &str) {
        self.write(&packet(payload));
    }

    pub fn hang_up(&mut self) {
        _ = self.stream.shutdown(std::net::Shutdown::Both);
    }

    /// r0 to r15, in hexadecimal.
    pub fn registers(&self) -> String {
        let values = [&[0; 13][..], &[STACK_POINTER, self.moment.lr, self.moment.pc]].concat();
        hex::encode(values.into_iter().flat_map(u32::to_le_bytes).collect_vec())
    }

    pub fn memory(&self, address: u32, bytes: u32) -> String {
        let stack = self.moment.stack.iter().flat_map(|word| word.to_le_bytes()).chain([0; 64]).collect_vec();
        let elf = Elf::parse(&self.firmware).unwrap();
        let segments = elf.program_headers.iter().map(|it| (it.p_vaddr as u32, &self.firmware[it.file_range()]));
        let mut regions = segments.chain([(STACK_POINTER, &stack[..])]);
        let found =
            regions.find_map(|(start, it)| it.get(address.checked_sub(start)? as usize..)?.get(..bytes as usize));
        found.map_or("E14".into(), hex::encode)
    }

    fn take(&mut self, request: &str) {
        assert_eq!(self.is_running, request == INTERRUPT, "{request:?} came at the wrong time");
        self.requests.push(request.into());
        self.is_running = request == "c";
        if request == INTERRUPT {
            self.halts += 1;
        } else if self.acknowledges {
            self.write("+");
        }
    }

    fn answer(&mut self, request: &str) {
        match request {
            "c" => {}
            INTERRUPT => self.send("S02"),
            "g" => self.send(&self.registers()),
            _ if request.starts_with('m') => {
                let (address, bytes) = range_in(request);
                self.send(&self.memory(address, bytes));
            }
            _ => self.send(""),
        }
    }
}
