//! The target description: XML files that list the registers.

use quick_xml::events::{BytesStart, Event};

/// Bounds files that include each other.
const MAX_FILES: usize = 32;

/// Gives the file of that name.
pub type Fetch<'f> = &'f mut dyn FnMut(&str) -> Option<Vec<u8>>;

#[derive(Debug, PartialEq)]
pub struct Register {
    /// In lower case.
    pub name: String,
    pub bytes: usize,
    /// In the reply to `g`, which has them by number with no gaps.
    pub offset: usize,
    number: u32,
}

/// `None` if a file is missing or damaged.
pub fn registers(fetch: Fetch) -> Option<Vec<Register>> {
    let mut reader = Reader { fetch, files: 0, registers: Vec::new() };
    reader.read("target.xml")?;
    let (mut registers, mut offset) = (reader.registers, 0usize);
    registers.sort_by_key(|register| register.number);
    for register in &mut registers {
        register.offset = offset;
        offset = offset.checked_add(register.bytes)?;
    }
    Some(registers)
}

struct Reader<'f> {
    fetch: Fetch<'f>,
    files: usize,
    registers: Vec<Register>,
}

impl Reader<'_> {
    fn read(&mut self, name: &str) -> Option<()> {
        self.files += 1;
        if self.files > MAX_FILES {
            return None;
        }
        let text = (self.fetch)(name)?;
        let mut xml = quick_xml::Reader::from_reader(&text[..]);
        loop {
            match xml.read_event().ok()? {
                Event::Start(tag) | Event::Empty(tag) => match tag.local_name().as_ref() {
                    b"include" => self.read(&attribute(&tag, "href").filter(|name| is_a_plain_name(name))?)?,
                    b"reg" => self.add(&tag)?,
                    _ => {}
                },
                Event::Eof => return Some(()),
                _ => {}
            }
        }
    }

    fn add(&mut self, tag: &BytesStart) -> Option<()> {
        let number = match attribute(tag, "regnum") {
            Some(stated) => stated.parse().ok()?,
            None => self.registers.last().map_or(Some(0), |last| last.number.checked_add(1))?,
        };
        let (name, bits) = (attribute(tag, "name")?.to_lowercase(), attribute(tag, "bitsize")?.parse::<usize>().ok()?);
        self.registers.push(Register { name, bytes: bits.div_ceil(8), offset: 0, number });
        Some(())
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&tag.try_get_attribute(name).ok()??.value).into())
}

/// The name goes into a request, whose framing it must not change.
fn is_a_plain_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_lie_by_number_across_included_files() {
        let mut fetch = |name: &str| {
            match name {
            "target.xml" => Some(r#"<target><reg name="PC" bitsize="32" regnum="9"/><xi:include href="a.xml"/></target>"#.into()),
            _ => Some(r#"<feature><!-- <reg/> --><reg name="d0" bitsize="64" regnum="2"/><reg name="sp" bitsize="32"></reg></feature>"#.into()),
        }
        };
        let found: Vec<_> = registers(&mut fetch).unwrap().into_iter().map(|it| (it.name, it.offset)).collect();
        assert_eq!(found, [("d0".into(), 0), ("sp".into(), 8), ("pc".into(), 12)]);
    }

    #[test]
    fn a_file_that_includes_itself_is_refused() {
        assert_eq!(registers(&mut |_| Some(r#"<xi:include href="target.xml"/>"#.into())), None);
    }
}
