//! What a server sends in GDB's remote serial protocol, as the appendix of GDB's manual describes it.

pub mod description;
pub mod packet;
pub mod reply;

/// Reads the bytes as all that a server can send.
#[cfg(fuzzing)]
pub fn parse_replies(bytes: &[u8]) {
    let mut pending = bytes.to_vec();
    let mut payloads = vec![bytes.to_vec()];
    while let Some(message) = packet::take_message(&mut pending) {
        if let packet::Message::Packet(payload) = message {
            payloads.push(payload);
        }
    }
    for payload in payloads {
        _ = (reply::Event::of(&payload), reply::Features::of(&payload), reply::bytes_in(&payload));
        let text = reply::part_of_a_file(&payload).map_or(payload.clone(), |(text, _)| text);
        for register in description::registers(&mut |_| Some(text.clone())).unwrap_or_default() {
            _ = reply::word_at(&payload, register.offset);
        }
    }
}
