//! The framing: `$PAYLOAD#CHECKSUM`, and single bytes between packets.

/// Asks a running target to halt.
pub const INTERRUPT: &[u8] = b"\x03";
pub const ACKNOWLEDGE: &[u8] = b"+";
pub const REJECT: &[u8] = b"-";

/// A run-length is sent as a character, which is this much greater.
const RUN_LENGTH_BIAS: u8 = 29;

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
}
