//! What a server sends in GDB's remote serial protocol, as the appendix of GDB's manual describes it.

pub mod description;
pub mod packet;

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
        _ = (packet::Event::of(&payload), packet::Features::of(&payload), packet::bytes_in(&payload));
        let text = packet::part_of_a_file(&payload).map_or(payload.clone(), |(text, _)| text);
        for register in description::registers(&mut |_| Some(text.clone())).unwrap_or_default() {
            _ = packet::word_at(&payload, register.offset);
        }
    }
}
