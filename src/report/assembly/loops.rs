//! A hot loop in a sentence, which answers "did it vectorise?".

use crate::arch::instructions::{Element, Width};
use crate::model::compilation::{Compilation, Compiler};
use crate::query::{Arithmetic, Assembly, HotLoop, Obstacle, Total, Vectorisation};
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
    shares.extend(counts_in_words(hot, total).map(|counts| format!(". {counts}")));
    let arithmetic = format!("Loop {number}{line}: {shares}. {}.", arithmetic_in_words(&hot.arithmetic));
    [vec![arithmetic], obstacles_in_words(assembly, hot)].concat().join(" ")
}

/// `None` unless a run was counted.
pub fn counts_in_words(hot: &HotLoop, total: &Total) -> Option<String> {
    let (counts, instructions) = hot.counts.zip(hot.instructions_per_iteration())?;
    let [entries, iterations] = [counts.entries, counts.iterations].map(figures::count);
    let (entries, iterations) = (counted(entries, "time"), counted(iterations, "iteration"));
    let time = hot.seconds_per_iteration(total).map(|it| format!(" and {}", figures::unit_cost(it, total)));
    Some(format!("Entered {entries}, for {iterations} of {instructions:.1} instructions{}", time.unwrap_or_default()))
}

/// Why it has no vectors or only narrow ones, or else how to ask the compiler.
pub fn obstacles_in_words(assembly: &Assembly, hot: &HotLoop) -> Vec<String> {
    let (compilation, Some(obstacles)) = (&assembly.code.compilation, &hot.obstacles) else { return Vec::new() };
    let mut words: Vec<_> = obstacles.iter().map(|it| obstacle_in_words(it, compilation)).collect();
    let flag = match compilation.compiler {
        // Other flags may not be enough, as for a recurrence.
        _ if obstacles.iter().any(|it| *it != Obstacle::Flags) => return words,
        Compiler::Gcc(_) => "-fopt-info-vec-missed",
        Compiler::Clang => "-Rpass-analysis=loop-vectorize",
        Compiler::Rustc => "-C remark=loop-vectorize",
        Compiler::Unknown => "GCC's -fopt-info-vec-missed or clang's -Rpass-analysis=loop-vectorize",
        Compiler::Other => return words,
    };
    words.push(match words.is_empty() {
        true => format!("With {flag}, the compiler says why it is not vectorised."),
        false => format!("If it stays scalar, add {flag} to have the compiler say why."),
    });
    words
}

fn obstacle_in_words(obstacle: &Obstacle, compilation: &Compilation) -> String {
    let words = match obstacle {
        Obstacle::Call(None) => "Its call through a pointer rules out vectors.",
        Obstacle::Call(Some(callee)) => match callee.short().trim_end_matches("@plt") {
            "sqrt" | "sqrtf" => "Its sqrt may have to set errno, which rules out vectors: see -fno-math-errno.",
            name => return format!("Its call of {name} rules out vectors, unless that is inlined or moved out."),
        },
        Obstacle::PointerChase => "Each iteration loads the address that the next one reads, which rules out vectors.",
        Obstacle::FloatSum if compilation.compiler == Compiler::Rustc => {
            "Its floating-point sum may not be reordered: keep several partial sums."
        }
        Obstacle::FloatSum => {
            "Its floating-point sum may not be reordered: allow that with -ffast-math, or with OpenMP's simd reduction."
        }
        Obstacle::CarriedThroughMemory => {
            "Each iteration passes a value to the next through memory: keep a running total in a local variable."
        }
        Obstacle::Flags => "Its compiler's flags leave vectorising off for most loops: -O3 turns it on.",
        Obstacle::BaselineProcessor => "Its flags allow no wider vectors: -march=native uses those of the processor.",
    };
    words.into()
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
    let (size, count) = match width {
        Width::Bits(bits) => (format!("{bits} bits wide"), element.map(|it| format!("{} × ", bits / it.bits()))),
        Width::Scalable => ("as wide as the processor's vector registers".into(), None),
    };
    let Some(element) = element else { return size };
    format!("{size} ({}{})", count.unwrap_or_default(), name_of(element))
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
