//! A server's packets: their framing as `$PAYLOAD#CHECKSUM` with single bytes between, and their payloads.

/// Asks a running target to halt.
pub const INTERRUPT: &[u8] = b"\x03";
pub const ACKNOWLEDGE: &[u8] = b"+";
pub const REJECT: &[u8] = b"-";
/// A run-length is sent as a character, which is this much greater.
const RUN_LENGTH_BIAS: u8 = 29;
/// GDB's own limit, for a server that states none.
const DEFAULT_PACKET_BYTES: usize = 400;

#[derive(Debug, PartialEq)]
pub enum Message {
    /// With its runs expanded.
    Packet(Vec<u8>),
    /// A packet that is not well formed, or has the wrong checksum.
    Damaged,
    /// The last packet should be sent again.
    Rejection,
}

pub fn frame(payload: &str) -> Vec<u8> {
    format!("${payload}#{:02x}", checksum(payload.as_bytes())).into_bytes()
}

/// Removes the first message from `pending`, if all of it has arrived. Acknowledgements and notifications are dropped.
pub fn take_message(pending: &mut Vec<u8>) -> Option<Message> {
    loop {
        let start = memchr::memchr3(b'$', b'%', b'-', pending).unwrap_or(pending.len());
        pending.drain(..start);
        if *pending.first()? == b'-' {
            pending.remove(0);
            return Some(Message::Rejection);
        }
        let end = memchr::memchr(b'#', pending).filter(|end| end + 3 <= pending.len())?;
        let packet: Vec<u8> = pending.drain(..end + 3).collect();
        if packet[0] == b'$' {
            let (payload, stated) = (&packet[1..end], hex::decode(&packet[end + 1..]));
            let expanded = expand_runs(payload).filter(|_| stated.is_ok_and(|stated| stated == [checksum(payload)]));
            return Some(expanded.map_or(Message::Damaged, Message::Packet));
        }
    }
}

fn checksum(payload: &[u8]) -> u8 {
    payload.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

fn expand_runs(payload: &[u8]) -> Option<Vec<u8>> {
    let (mut expanded, mut bytes) = (Vec::new(), payload.iter().copied());
    while let Some(byte) = bytes.next() {
        if byte == b'*' {
            let (repeated, times) = (*expanded.last()?, bytes.next()?.checked_sub(RUN_LENGTH_BIAS)?);
            expanded.extend(std::iter::repeat_n(repeated, times.into()));
        } else {
            expanded.push(byte);
        }
    }
    Some(expanded)
}

/// A packet that answers no question.
#[derive(Debug, PartialEq)]
pub enum Event {
    Halted,
    /// With its exit status, unless a signal ended it.
    Exited(Option<u8>),
    /// Text for the debugger's console.
    Output,
    /// The target asks the debugger to use a file for it.
    FileRequest,
}

/// From the reply to `qSupported`.
pub struct Features {
    pub packet_bytes: usize,
    pub has_description: bool,
    pub can_drop_acknowledgements: bool,
}

impl Event {
    pub fn of(payload: &[u8]) -> Option<Self> {
        let (&kind, rest) = payload.split_first()?;
        let code = rest.get(..2).and_then(bytes_in).map(|bytes| bytes[0]);
        match kind {
            b'S' | b'T' if code.is_some() => Some(Self::Halted),
            b'W' => Some(Self::Exited(code)),
            b'X' if code.is_some() => Some(Self::Exited(None)),
            b'O' if rest != b"K" => Some(Self::Output),
            // Data in hexadecimal can start with that letter too.
            b'F' if rest.contains(&b',') => Some(Self::FileRequest),
            _ => None,
        }
    }
}

impl Features {
    pub fn of(payload: &[u8]) -> Self {
        let text = String::from_utf8_lossy(payload);
        let has = |feature| text.split(';').any(|it| it == feature);
        let stated = text.split(';').find_map(|it| usize::from_str_radix(it.strip_prefix("PacketSize=")?, 16).ok());
        Self {
            packet_bytes: stated.unwrap_or(DEFAULT_PACKET_BYTES),
            has_description: has("qXfer:features:read+"),
            can_drop_acknowledgements: has("QStartNoAckMode+"),
        }
    }
}

/// `None` for an error, which has an odd number of digits, and for the empty reply to what a server does not know.
pub fn bytes_in(payload: &[u8]) -> Option<Vec<u8>> {
    hex::decode(payload).ok().filter(|bytes| !bytes.is_empty())
}

/// The 32-bit register at this byte of the reply to `g`, which has letters `x` for those that cannot be read.
pub fn word_at(payload: &[u8], offset: usize) -> Option<u32> {
    let digits = payload.get(offset.checked_mul(2)?..)?.get(..8)?;
    Some(u32::from_le_bytes(bytes_in(digits)?.try_into().ok()?))
}

/// From the reply to `qXfer`, with whether it is the last part.
pub fn part_of_a_file(payload: &[u8]) -> Option<(Vec<u8>, bool)> {
    let (&kind, escaped) = payload.split_first().filter(|(kind, _)| b"ml".contains(kind))?;
    let (mut part, mut bytes) = (Vec::new(), escaped.iter().copied());
    while let Some(byte) = bytes.next() {
        part.push(if byte == b'}' { bytes.next()? ^ 0x20 } else { byte });
    }
    Some((part, kind == b'l'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(bytes: &[u8]) -> Vec<Message> {
        let (mut pending, mut found) = (Vec::new(), Vec::new());
        for &byte in bytes {
            pending.push(byte);
            found.extend(take_message(&mut pending));
        }
        found
    }

    #[test]
    fn a_run_is_expanded_as_in_gdbs_manual() {
        assert_eq!(messages(&frame("0* 1")), [Message::Packet(b"00001".into())]);
    }

    #[test]
    fn packets_are_found_among_other_bytes_however_they_arrive() {
        let found = messages(b"+%keep-alive:00#00$OK#9a-$#00");
        assert_eq!(found, [Message::Packet(b"OK".into()), Message::Rejection, Message::Packet(Vec::new())]);
    }

    #[test]
    fn a_wrong_checksum_or_a_run_of_nothing_is_damage() {
        for bytes in [b"$OK#9b".into(), b"$OK#zz".into(), frame("* "), frame("0*")] {
            assert_eq!(messages(&bytes), [Message::Damaged]);
        }
    }

    #[test]
    fn answers_are_not_taken_for_events() {
        for answer in ["OK", "", "E01", "F8FF0020", "PacketSize=1000", "l<target/>"] {
            assert_eq!(Event::of(answer.as_bytes()), None, "{answer}");
        }
        assert_eq!(Event::of(b"T05thread:01;"), Some(Event::Halted));
        assert_eq!(Event::of(b"Fwrite,1,2000,4"), Some(Event::FileRequest));
    }

    #[test]
    fn an_error_is_no_data_but_data_may_start_like_one() {
        assert_eq!(
            [b"E01".as_slice(), b"E.no", b"", b"E014"].map(bytes_in),
            [None, None, None, Some(vec![0xe0, 0x14])]
        );
        assert_eq!([0, 4, 8].map(|offset| word_at(b"xxxxxxxx78563412ab", offset)), [None, Some(0x1234_5678), None]);
    }

    #[test]
    fn a_file_is_unescaped() {
        assert_eq!(part_of_a_file(b"ma}\x03}]"), Some((b"a#}".into(), false)));
    }
}
