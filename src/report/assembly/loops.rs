//! A hot loop in a sentence, which answers "did it vectorise?".

use crate::arch::instructions::{Element, Width};
use crate::query::{Arithmetic, Assembly, HotLoop, Total, Vectorisation};
use crate::report::figures;
use crate::support::text::counted;

/// A smaller difference between two shares does not show in their one decimal.
const VISIBLE_PERCENT: f64 = 0.05;

/// One for each hot loop, in their order.
pub fn loop_sentences(assembly: &Assembly, total: &Total) -> Vec<String> {
    assembly.loops.iter().zip(1..).map(|(hot, number)| sentence(assembly, hot, number, total)).collect()
}

fn sentence(assembly: &Assembly, hot: &HotLoop, number: usize, total: &Total) -> String {
    let (own, inclusive) = (total.percent(hot.own), total.percent(hot.inclusive));
    let line = assembly.line_of(hot).map(|at| format!(" ({})", at.short())).unwrap_or_default();
    let mark = if hot.is_estimate { "~" } else { "" };
    let size = counted(hot.shape.own_members.len(), "instruction");
    let mut shares = format!("{mark}{} in {size}", figures::percent(own));
    if inclusive > own + VISIBLE_PERCENT {
        let has_inner_loops = hot.shape.members.len() > hot.shape.own_members.len();
        let rest = if has_inner_loops { "its inner loops and calls" } else { "its calls" };
        shares += &format!(", and {mark}{} with {rest}", figures::percent(inclusive));
    }
    format!("Loop {number}{line}: {shares}. {}.", arithmetic_in_words(&hot.arithmetic))
}

pub fn arithmetic_in_words(arithmetic: &Arithmetic) -> String {
    let Arithmetic { kind, width, element, scalar_element, move_width, .. } = *arithmetic;
    let vector = width.map(|width| vector_in_words(width, element)).unwrap_or_default();
    let scalar = scalar_element.map_or("integer".into(), name_of);
    match (kind, move_width) {
        (Vectorisation::Vector, _) => format!("Vector arithmetic, {vector}"),
        (Vectorisation::Scalar, None) => format!("Scalar {scalar} arithmetic"),
        (Vectorisation::Scalar, Some(width)) => {
            format!("Scalar {scalar} arithmetic, with loads or stores {}", vector_in_words(width, None))
        }
        (Vectorisation::Mixed, _) => {
            let vectors = counted(arithmetic.vector_instructions, "vector instruction");
            let rest = match arithmetic.scalar_float_instructions {
                0 => "the rest is scalar".into(),
                count => counted(count, &format!("scalar {scalar} instruction")),
            };
            format!("Mixed arithmetic: {vectors}, {vector}, and {rest}")
        }
    }
}

fn vector_in_words(width: Width, element: Option<Element>) -> String {
    match (width, element) {
        (Width::Bits(bits), Some(element)) => {
            format!("{bits} bits wide ({} × {})", bits / element.bits(), name_of(element))
        }
        (Width::Bits(bits), None) => format!("{bits} bits wide"),
        (Width::Scalable, Some(element)) => format!("as wide as the processor's SVE registers ({})", name_of(element)),
        (Width::Scalable, None) => "as wide as the processor's SVE registers".into(),
    }
}

/// As C calls it.
pub fn name_of(element: Element) -> String {
    match element {
        Element::Integer(bits) => format!("int{bits}"),
        Element::Float(32) => "float".into(),
        Element::Float(64) => "double".into(),
        Element::Float(80) => "long double".into(),
        Element::Float(bits) => format!("_Float{bits}"),
    }
}
