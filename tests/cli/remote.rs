//! `gmonr run --remote` against a mock server: the protocol, and all that can go wrong with it.

use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc;

use itertools::Itertools;

use crate::support::boards::{INTERRUPT, Mock, Moment, STACK_POINTER, Server, packet, range_in};
use crate::support::{Folder, GMONR, RECORDER, Ran, assert_close, assert_has, have, number};

const FIRMWARE: &str = "#define APART __attribute__((noipa))
    APART void inner(void) { __asm__ volatile(\"nop\"); }
    APART void outer(void) { inner(); __asm__ volatile(\".globl after_inner; after_inner: nop\"); }
    void reset(void) { for (;;) { outer(); __asm__ volatile(\".globl after_outer; after_outer: nop\"); } }";
const WHOLE_STACK: &str = "reset;outer;inner";

/// With the firmware as `exe`, and a moment in `inner`.
fn firmware() -> Option<(Folder, Moment)> {
    have(&["arm-none-eabi-nm"]).then(|| {
        let folder = Folder::with("cycles");
        folder
            .write("a.c", FIRMWARE)
            .shell("arm-none-eabi-gcc -mcpu=cortex-m3 -O1 -g -nostdlib -e reset a.c -o exe")
            .bytes();
        let [pc, lr, caller] = ["inner", "after_inner", "after_outer"].map(|name| address_of(&folder, name));
        (folder, Moment { pc, lr: lr | 1, stack: vec![0, caller | 1] })
    })
}

fn address_of(folder: &Folder, name: &str) -> u32 {
    let line = folder.shell(&format!("arm-none-eabi-nm exe | grep ' {name}$'")).text();
    u32::from_str_radix(&line[..8], 16).unwrap()
}

/// Saves the run as `saved`. The firmware exits after ten samples.
fn record(
    folder: &Folder,
    moment: &Moment,
    mut intercept: impl FnMut(&mut Server, &str) -> bool + Send + 'static,
) -> (Ran, Server) {
    let mock = Mock::start(folder.read("exe"), moment.clone(), move |server, request| {
        let is_the_end = request == INTERRUPT && server.halts > 10;
        if is_the_end {
            server.send("W00");
        }
        is_the_end || intercept(server, request)
    });
    let ran = folder.shell(&format!("rm -rf saved; $GMONR run --remote {} -F 1000 -o saved exe", mock.address));
    (ran, mock.finish())
}

fn saved_stacks(folder: &Folder) -> Vec<String> {
    let folded = folder.gmonr("export --format folded saved").text();
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
}

#[test]
fn only_code_and_the_stack_are_read_and_nothing_is_written() {
    let Some((folder, moment)) = firmware() else { return };
    let (ran, server) = record(&folder, &moment, |_, _| false);
    ran.bytes();
    assert_eq!(saved_stacks(&folder), [WHOLE_STACK]);
    let (reads, others): (Vec<_>, Vec<_>) = server.requests.iter().partition(|request| request.starts_with('m'));
    assert_eq!(
        others.iter().filter(|it| !it.starts_with('q')).unique().map(|it| it.as_str()).collect_vec(),
        ["c", INTERRUPT, "g"]
    );
    let of_data = reads.iter().map(|read| range_in(read)).filter(|&(address, _)| address > 0x9000).collect_vec();
    assert_eq!(of_data, [(STACK_POINTER, 16); 10]);
}

#[test]
fn the_samples_and_the_halts_add_up_to_the_wall_time() {
    let Some((folder, moment)) = firmware() else { return };
    let mock = Mock::start(folder.read("exe"), moment, |_, request| {
        if request == "g" {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        false
    });
    let printed = folder.gmonr(&format!("run --remote {} --duration 0.3 --format json exe", mock.address)).bytes();
    let report: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    let seconds = |key| number(&report["clock"][key]);
    let halts = mock.finish().halts as f64;
    assert!(seconds("halted_seconds") >= 0.05 * halts && seconds("profiled_seconds") >= 0.3);
    assert!(halts < 16.0, "a slow server was not asked less often");
    assert_close(seconds("profiled_seconds") + seconds("halted_seconds"), seconds("wall_seconds"), 1e-6);
    assert_close(seconds("waiting_seconds"), 0.0, 1e-6);
    assert!(report["counters"].is_null(), "no kernel counted for firmware");
}

#[test]
fn a_handler_has_no_caller_whatever_frame_the_exception_made() {
    let Some((folder, moment)) = firmware() else { return };
    // From a handler, from either stack, with floating-point state, and from the non-secure state.
    for exception_return in [0xffff_fff1, 0xffff_fff9, 0xffff_fffd, 0xffff_ffe9, 0xffff_ffed, 0xffff_ffbc] {
        record(&folder, &Moment { stack: vec![0, exception_return], ..moment.clone() }, |_, _| false).0.bytes();
        assert_eq!(saved_stacks(&folder), ["outer;inner"]);
    }
}

#[test]
fn a_halt_at_a_handlers_first_instruction_is_a_sample_except_in_qemu() {
    let Some((folder, moment)) = firmware() else { return };
    let entering = Moment { pc: address_of(&folder, "outer"), lr: 0xffff_fff9, stack: Vec::new() };
    for (reply, expected) in [("", &["outer", WHOLE_STACK][..]), ("ENABLE=1,NOIRQ=2,NOTIMER=4", &[WHOLE_STACK])] {
        let moments = [moment.clone(), entering.clone()];
        let (ran, _) = record(&folder, &moment, move |server, request| {
            server.moment = moments[server.halts % 2].clone();
            let is_for_qemu = request == "qqemu.sstepbits";
            if is_for_qemu {
                server.send(reply);
            }
            is_for_qemu
        });
        ran.bytes();
        assert_eq!(saved_stacks(&folder).iter().sorted().collect_vec(), expected.iter().collect_vec());
    }
}

#[test]
fn what_cannot_be_unwound_is_labelled() {
    let Some((folder, moment)) = firmware() else { return };
    for (moment, expected) in [
        (Moment { stack: vec![0, 0x1234_5679], ..moment.clone() }, "[missing frames];outer;inner"),
        (Moment { pc: 0x1fff_0000, ..moment.clone() }, "[unknown code]"),
    ] {
        record(&folder, &moment, |_, _| false).0.bytes();
        assert_eq!(saved_stacks(&folder), [expected]);
    }
}

/// It drops acknowledgements, chatters, compresses, sends little at a time, and has another register first.
#[test]
fn a_server_may_use_every_liberty_of_the_protocol() {
    let Some((folder, moment)) = firmware() else { return };
    let names = (0..13).map(|number| format!("R{number}")).chain(["sp", "lr", "pc"].map(Into::into));
    let core = names.map(|name| format!(r#"<reg name="{name}" bitsize="32"/>"#)).join("");
    let (ran, _) = record(&folder, &moment, move |server, request| {
        server.write("%keepalive:00#00");
        server.send("O68690a");
        let reply = match request.split(':').collect_vec()[..] {
            ["qSupported", _] => "PacketSize=40;qXfer:features:read+;QStartNoAckMode+".into(),
            ["QStartNoAckMode"] => {
                server.acknowledges = false;
                "OK".into()
            }
            ["qXfer", _, _, name, _] => {
                let target = r#"<target><reg name="d0" bitsize="64"/><xi:include href="core.xml"/></target>"#;
                let rest = &(if name == "core.xml" { &core } else { target })[range_in(request).0 as usize..];
                if rest.len() > 20 { format!("m{}", &rest[..20]) } else { format!("l{rest}") }
            }
            ["g"] => format!("x*,{}", server.registers().replace("00000000", "0* 0* ")),
            [INTERRUPT] => "T05thread:1;".into(),
            _ if request.starts_with('m') => server.memory(range_in(request).0, 2).to_uppercase(),
            _ => return false,
        };
        server.send(&reply);
        true
    });
    ran.bytes();
    assert_eq!(saved_stacks(&folder), [WHOLE_STACK]);
}

/// What the server does in place of answering a request, once there are five samples.
type Fault = (&'static str, fn(&mut Server), &'static str);

#[test]
fn after_any_fault_the_samples_are_kept_and_the_target_runs() {
    let Some((folder, moment)) = firmware() else { return };
    let faults: [Fault; 8] = [
        ("c", Server::hang_up, "closed the connection"),
        (INTERRUPT, |_| {}, "did not answer within 5 seconds"),
        ("g", |server| server.send("E0e"), "refused to read the registers, with the reply 'E0e'"),
        ("g", |server| server.write(&"$00#ff".repeat(20)), "not GDB's remote protocol"),
        ("g", |server| server.write(&format!("${}", "0".repeat(100_000))), "not GDB's remote protocol"),
        (INTERRUPT, |server| server.send("E01"), "refused to let the target run"),
        (INTERRUPT, |server| server.send("W03"), "exited with status 3"),
        (INTERRUPT, |server| server.send("Fwrite,1,2000,4"), "target=native"),
    ];
    for (at, fault, message) in faults {
        let (ran, server) = record(&folder, &moment, move |server, request| {
            let is_due = request == at && server.halts == 6;
            if is_due {
                fault(server);
            }
            is_due
        });
        ran.assert_fails(1, &["the server at 127.0.0.1:", message]);
        assert!(server.is_running, "{message}");
        assert_eq!(saved_stacks(&folder), [WHOLE_STACK]);
        assert!(folder.note_codes("top saved").contains(&"failed-run".into()));
    }
}

#[test]
fn a_reset_ends_the_recording() {
    let Some((folder, moment)) = firmware() else { return };
    let at_reset = Moment { pc: address_of(&folder, "reset"), lr: u32::MAX, stack: Vec::new() };
    let (ran, server) = record(&folder, &moment, move |server, _| {
        if server.halts == 6 {
            server.moment = at_reset.clone();
        }
        false
    });
    ran.assert_fails(1, &["the target was reset"]);
    assert!(server.is_running);
    assert_eq!(saved_stacks(&folder), [WHOLE_STACK]);
}

#[test]
fn a_breakpoint_is_named_and_not_taken_for_a_sample() {
    let Some((folder, moment)) = firmware() else { return };
    let moment = Moment { lr: 0, ..moment };
    let (ran, server) = record(&folder, &moment, |server, request| {
        let is_due = request == "g" && server.halts == 3 && server.requests.last_chunk().unwrap() == &[INTERRUPT, "g"];
        // The report of the next halt goes out with the registers, so that it is sure to come before an interrupt.
        if is_due {
            server.write(&(packet(&server.registers()) + &packet("S05")));
        }
        if request == "c" && server.requests.last_chunk().is_some_and(|it| it == &[INTERRUPT, "g", "c"]) {
            server.is_running = server.halts < 3;
        }
        is_due
    });
    ran.assert_fails(1, &["halted by itself at 0x", "(in inner)"]);
    assert!(server.is_running);
    assert_eq!(folder.json("top saved")["total_samples"].as_f64().map(f64::round), Some(3.0));
}

#[test]
fn ctrl_c_during_a_halt_saves_the_run_and_leaves_the_target_running() {
    let Some((folder, moment)) = firmware() else { return };
    let (tell_pid, pid) = mpsc::channel();
    let mock = Mock::start(folder.read("exe"), moment, move |server, request| {
        if request == "g" && server.halts == 3 {
            // SAFETY: it touches no memory.
            unsafe { libc::kill(pid.recv().unwrap(), libc::SIGINT) };
        }
        false
    });
    let mut command = folder.command(GMONR, &format!("run --remote {} -o saved exe", mock.address));
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    tell_pid.send(child.id().cast_signed()).unwrap();
    let ran = Ran(child.wait_with_output().unwrap());
    ran.bytes();
    assert_has(&ran.stderr(), &["Ctrl-C", "halted"]);
    assert!(mock.finish().is_running);
    assert_eq!(saved_stacks(&folder), [WHOLE_STACK]);
}

#[test]
fn a_difference_in_a_large_firmware_is_found_once_that_code_runs() {
    let Some((folder, _)) = firmware() else { return };
    let filler = (0..999).map(|number| format!("void filler{number}(void) {{}}")).join("\n");
    let build = "arm-none-eabi-gcc -mcpu=cortex-m3 -O1 -g -nostdlib -e reset";
    folder.write("b.c", filler).shell(&format!("{build} b.c a.c -o exe")).bytes();
    let pc = address_of(&folder, "filler1");
    let (ran, server) = record(&folder, &Moment { pc, lr: 0, stack: Vec::new() }, move |server, request| {
        let is_changed = request == format!("m{pc:x},2");
        if is_changed {
            server.send("fee7");
        }
        is_changed
    });
    ran.assert_fails(1, &["exe: this is not the firmware that runs", "(in filler1)"]);
    assert!(server.is_running && server.halts == 1 && server.requests.len() < 140);
    assert!(!folder.path("saved").exists());
}

#[test]
fn a_wrong_address_file_or_option_is_named() {
    let Some((folder, _)) = firmware() else { return };
    // Nothing listens on the port that a connection is made from.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let run = format!("run --remote {}", client.local_addr().unwrap());
    folder.gmonr(&format!("{run} exe")).assert_fails(1, &["cannot connect to a GDB server at 127.0.0.1:", "openocd"]);
    folder.gmonr(&format!("{run} {GMONR}")).assert_fails(1, &["it is not firmware for a Cortex-M"]);
    folder.gmonr(&format!("{run} exe argument")).assert_fails(2, &["no arguments"]);
    folder.gmonr(&format!("{run} --heap exe")).assert_fails(2, &["--heap"]);
    folder.gmonr("run --remote nowhere exe").assert_fails(2, &["HOST:PORT"]);
}

#[test]
fn firmware_or_an_emulator_that_is_given_as_a_program_leads_to_remote() {
    let Some((folder, _)) = firmware() else { return };
    folder.shell("rm gmon.out; $GMONR top exe").assert_fails(1, &["exe is firmware", "gmonr run --remote"]);
    for command in ["$GMONR run ./exe", "$GMONR run exe", "chmod -x exe; $GMONR run ./exe"] {
        folder.shell(command).assert_fails(126, &["it is firmware", "gmonr run --remote"]);
    }
    if have(&[RECORDER, "qemu-system-arm"]) {
        assert_has(&folder.gmonr("run -- qemu-system-arm --version").stderr(), &["[emulator]", "--remote"]);
    }
}
