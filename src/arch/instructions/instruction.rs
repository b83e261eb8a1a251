//! One instruction, in terms that fit every processor, and its text without the operands that depend on the linker.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::dataflow::Dataflow;
use crate::arch::code::{Flow, Target};
use crate::support::Address;
use crate::support::ranges::Span;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub span: Span,
    /// In the syntax of GNU's assembler.
    pub text: String,
    pub control: Control,
    /// Where it jumps or calls to, if the instruction itself says so.
    pub target: Option<Address>,
    /// The fixed address that a call or a jump reads its target from.
    pub slot: Option<Address>,
    pub work: Work,
    pub flow: Dataflow,
}

/// What runs after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Next,
    Call,
    Jump,
    /// A jump that may not be taken.
    Branch,
    /// Nothing in this function, as after a return or a trap.
    Stop,
}

/// What an instruction contributes to the answer to "did it vectorise?".
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// Arithmetic on several elements at once.
    Vector(Width, Option<Element>),
    /// A packed instruction that scalar code uses too, as to flip a sign or count bits. The loop around it decides.
    VectorOrScalar(Width, Option<Element>),
    /// Arithmetic on one floating-point number.
    ScalarFloat(Element),
    /// A load or a store of a whole vector register.
    VectorMove(Width),
    /// It only fills a gap.
    Padding,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Bits(u32),
    /// As wide as the processor's registers, as in SVE.
    Scalable,
}

/// Each with its size in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element {
    Integer(u32),
    Float(u32),
}

impl Instruction {
    pub(super) fn plain(span: Span, text: String) -> Self {
        let flow = Dataflow::default();
        Self { span, text, control: Control::Next, target: None, slot: None, work: Work::Other, flow }
    }

    pub(super) fn with_flow(self, flow: Flow, is_conditional: bool) -> Self {
        let address = |target| if let Target::Direct(address) = target { Some(address) } else { None };
        let (control, target) = match flow {
            Flow::Next => (Control::Next, None),
            Flow::Call(target) => (Control::Call, address(target)),
            Flow::Fork(target) => (Control::Branch, Some(target)),
            _ if is_conditional => (Control::Branch, None),
            Flow::Jump(target) => (Control::Jump, address(target)),
            Flow::Return | Flow::Trap => (Control::Stop, None),
        };
        Self { control, target, ..self }
    }

    /// A jump to an address in a register or a table, as a `switch` makes.
    pub fn is_computed_jump(&self) -> bool {
        self.control == Control::Jump && self.target.is_none() && self.slot.is_none()
    }
}

impl Element {
    pub fn bits(self) -> u32 {
        let (Self::Integer(bits) | Self::Float(bits)) = self;
        bits
    }
}

/// Whether `name` starts with one of the words in `stems`.
pub(super) fn has_stem(name: &str, stems: &str) -> bool {
    stems.split_ascii_whitespace().any(|stem| name.starts_with(stem))
}

/// x86-64's distances from the instruction, and offsets of thread-local variables.
static DISTANCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"-?0x[0-9a-f]+\(%rip\)|%fs:-?0x[0-9a-f]+"));
/// The target of a jump, or on AArch64 the address of a page or a constant.
static LAST_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[ ,]0x[0-9a-f]+$"));
/// AArch64 adds the rest of an address to its page, or reads from there.
static WITHIN_A_PAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(add +x\d+, (x\d+)), #\w+$|^(.*\[(x\d+))(?:, #\w+)?\]$"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("it is well formed")
}

/// Of one body, in order. Absolute addresses stay, since they look like any other number.
pub fn texts_without_addresses<'i>(instructions: impl Iterator<Item = &'i Instruction>) -> Vec<String> {
    let (mut texts, mut holding_pages) = (Vec::new(), BTreeSet::new());
    for instruction in instructions {
        // The patterns are slow, and few instructions need them.
        let mut text = instruction.text.clone();
        if text.contains("%rip") || text.contains("%fs") {
            text = DISTANCE.replace_all(&text, "?").into();
        }
        if instruction.target.is_some() || has_stem(&text, "adr ldr") {
            text = LAST_ADDRESS.replace(&text, " ?").into();
        }
        if !holding_pages.is_empty()
            && let Some(parts) = WITHIN_A_PAGE.captures(&text)
            && let [before, base] = parts.iter().skip(1).flatten().map(|it| it.as_str()).collect::<Vec<_>>()[..]
            && holding_pages.contains(base)
        {
            text = format!("{before} ?");
        }
        let first_operand = text.split([' ', ',']).filter(|word| !word.is_empty()).nth(1).unwrap_or_default();
        if text.starts_with("adrp") {
            holding_pages.insert(first_operand.to_owned());
        } else if instruction.control == Control::Next && !has_stem(&text, "st cmp") {
            holding_pages.remove(&first_operand.replace('w', "x"));
        }
        texts.push(text);
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::instructions::{decode_aarch64, decode_x86_64};

    #[test]
    fn on_x86_64_a_variable_may_move_but_a_constant_may_not_change() {
        let text = |code: &[u8]| texts_without_addresses(decode_x86_64(0x1000, code).iter());
        let store = |distance, value| text(&[0xc7, 0x05, distance, 1, 0, 0, value, 0, 0, 0]);
        assert_eq!(store(16, 5), store(32, 5));
        assert_ne!(store(16, 5), store(16, 6));
        assert_eq!(text(&[0xe8, 1, 0, 0, 0]), text(&[0xe8, 9, 0, 0, 0]));
    }

    #[test]
    fn on_aarch64_only_the_offsets_within_a_page_may_change() {
        let text = |words: [u32; 3]| {
            texts_without_addresses(decode_aarch64(0x1000, &words.map(u32::to_le_bytes).concat()).iter())
        };
        let (adrp_x0, other_page, ldr_x0_from_x0, add_x0_to_x0) = (0xb000_0000, 0xd000_0000, 0xf940_0000, 0x9100_0000);
        let with = |instruction: u32, offset: u32| instruction | offset << 10;
        let first = text([adrp_x0, ldr_x0_from_x0, with(add_x0_to_x0, 8)]);
        assert_eq!(first, text([other_page, with(ldr_x0_from_x0, 3), with(add_x0_to_x0, 8)]));
        assert_ne!(first, text([adrp_x0, ldr_x0_from_x0, with(add_x0_to_x0, 9)]));
        let address = |offset| text([adrp_x0, with(add_x0_to_x0, offset), ldr_x0_from_x0]);
        assert_eq!(address(8), address(64));
    }
}
