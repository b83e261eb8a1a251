//! Takes over the terminal for a full-screen view, and gives it back however the process ends or stops.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};

/// Each switches the screen and the cursor.
const ENTER_SCREEN: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[2J";
const LEAVE_SCREEN: &[u8] = b"\x1b[0m\x1b[?25h\x1b[?1049l";
const SIGNALS: [c_int; 9] = [
    libc::SIGINT,
    libc::SIGTERM,
    libc::SIGHUP,
    libc::SIGQUIT,
    libc::SIGABRT,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGTSTP,
];

/// A signal handler reads these, so they have no lock.
static TERMINAL: OnceLock<Terminal> = OnceLock::new();
static HOLDS_KEYS: AtomicBool = AtomicBool::new(false);
static HOLDS_SCREEN: AtomicBool = AtomicBool::new(false);

struct Terminal {
    screen: File,
    keys: File,
    settings: Termios,
    /// A forked child has the handlers too, and must leave the terminal alone.
    owner: u32,
}

/// Keys arrive one by one and unechoed while it exists. Ctrl-C and Ctrl-Z still send their signals.
pub struct Console(&'static Terminal);

impl Console {
    /// It draws on standard output if that is a terminal, and otherwise on standard error.
    pub fn take_over() -> io::Result<Self> {
        let copy = |stream: &dyn AsFd| stream.as_fd().try_clone_to_owned().map(File::from);
        let screen = if io::stdout().is_terminal() { copy(&io::stdout()) } else { copy(&io::stderr()) }?;
        let keys = if io::stdin().is_terminal() { copy(&io::stdin()) } else { File::open("/dev/tty") }?;
        let settings = tcgetattr(&keys)?;
        let terminal = TERMINAL.get_or_init(|| Terminal { screen, keys, settings, owner: std::process::id() });
        for signal in SIGNALS {
            catch(signal);
        }
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            terminal.give_back();
            report_panic(panic);
        }));
        HOLDS_KEYS.store(true, SeqCst);
        HOLDS_SCREEN.store(true, SeqCst);
        terminal.take();
        Ok(Self(terminal))
    }

    pub fn screen(&self) -> &'static File {
        &self.0.screen
    }

    /// The terminal's settings from before.
    pub fn settings(&self) -> Termios {
        self.0.settings.clone()
    }

    /// Brings back what was on the screen before, and keeps the keys.
    pub fn leave_screen(&self) {
        if HOLDS_SCREEN.swap(false, SeqCst) {
            _ = (&self.0.screen).write_all(LEAVE_SCREEN);
        }
    }

    /// Waits at most that long for a key. It fails once the terminal is gone, on which crossterm would spin.
    pub fn wait_for_a_key(&self, timeout: Duration) -> io::Result<bool> {
        let mut request = [PollFd::new(&self.0.keys, PollFlags::IN)];
        _ = poll(&mut request, timeout.try_into().ok().as_ref());
        if request[0].revents().intersects(PollFlags::HUP | PollFlags::ERR) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(!request[0].revents().is_empty())
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.0.give_back();
        HOLDS_KEYS.store(false, SeqCst);
        HOLDS_SCREEN.store(false, SeqCst);
    }
}

impl Terminal {
    fn take(&self) {
        let mut settings = self.settings.clone();
        settings.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO | LocalModes::IEXTEN);
        settings.special_codes[SpecialCodeIndex::VMIN] = 1;
        settings.special_codes[SpecialCodeIndex::VTIME] = 0;
        self.switch(&settings, ENTER_SCREEN);
    }

    fn give_back(&self) {
        self.switch(&self.settings, LEAVE_SCREEN);
    }

    /// It makes only system calls that are safe in a signal handler.
    fn switch(&self, settings: &Termios, screen_sequence: &[u8]) {
        if std::process::id() != self.owner {
            return;
        }
        if HOLDS_KEYS.load(SeqCst) {
            _ = tcsetattr(&self.keys, OptionalActions::Now, settings);
        }
        if HOLDS_SCREEN.load(SeqCst) {
            _ = (&self.screen).write_all(screen_sequence);
        }
    }
}

/// A signal that is ignored or has a handler already does not end the process by itself, and is left as it is.
fn catch(signal: c_int) {
    // SAFETY: the handler is safe at any moment.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = on_signal as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn on_signal(signal: c_int) {
    let Some(terminal) = TERMINAL.get() else { return };
    // A wrapper may have stopped first, and the shell has the terminal already. To stop for that would be one stop too
    // many.
    // SAFETY: the sets are plain numbers.
    unsafe {
        let (mut output, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut output);
        libc::sigaddset(&mut output, libc::SIGTTOU);
        libc::pthread_sigmask(libc::SIG_BLOCK, &output, &mut before);
        terminal.give_back();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
    // SAFETY: it touches no memory. The signal now has its default effect, so this returns only after a stop.
    unsafe { libc::raise(signal) };
    catch(signal);
    terminal.take();
    // SAFETY: as above. The view takes it for a change of size, and draws everything again.
    unsafe { libc::raise(libc::SIGWINCH) };
}
