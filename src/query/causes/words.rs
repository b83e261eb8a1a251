//! Each cause as a note: what was seen, and the remedy in the program's language. It promises no gain, since
//! processors differ.

use super::cause::{Cause, DivisionKind, Evidence};
use crate::model::compilation::Language;
use crate::model::note::{Note, percent};
use crate::model::profile::Profile;

impl Cause {
    pub fn note(&self, profile: &Profile) -> Note {
        Note::new(self.code(), self.message(&self.place_in_words(profile)), self.remedy())
    }

    /// As in `divide (main.c:8)`.
    pub fn place_in_words(&self, profile: &Profile) -> String {
        let name = profile.functions[self.function].name.short();
        match self.line.as_ref().map(|at| at.short()) {
            Some(line) if !name.contains(&line) => format!("{name} ({line})"),
            _ => name,
        }
    }

    /// What to change, in a few words.
    pub fn subject(&self) -> &'static str {
        match self.evidence {
            Evidence::Unoptimized => "the lack of optimization",
            Evidence::Division { kind: DivisionKind::SquareRoot, .. } => "the square root",
            Evidence::Division { .. } => "the division",
            Evidence::Stride(_) => "the order of memory accesses",
            Evidence::Oversubscribed { .. } => "the spinning",
        }
    }

    fn message(&self, place: &str) -> String {
        let share = percent(self.share);
        match &self.evidence {
            Evidence::Unoptimized => {
                let sign = match (&self.compilation.flags, self.compilation.last_flag(&["-O"])) {
                    (None, _) => "It keeps every variable in memory",
                    (Some(_), None) => "Its flags have no -O",
                    (Some(_), Some(_)) => "Its flags have -O0",
                };
                format!("{share} of the time is in code that was not optimized, most of all in {place}. {sign}.")
            }
            Evidence::Division { kind, has_fixed_divisor } => {
                let operation = match kind {
                    DivisionKind::Integer => "an integer division or remainder",
                    DivisionKind::Float => "a floating-point division",
                    DivisionKind::SquareRoot => "a square root",
                };
                let divisor = if *has_fixed_divisor { " Its divisor does not change in the loop." } else { "" };
                format!("{share} of the time goes to {operation} in {place}.{divisor}")
            }
            Evidence::Stride(step) => {
                let how = step.map_or("goes to another row".into(), |bytes| format!("moves on by {bytes} bytes"));
                format!(
                    "{share} of the time goes to a memory access in {place} that {how} in each iteration, and so uses \
                     little of each cache line."
                )
            }
            Evidence::Oversubscribed { threads, ready_seconds, is_mpi } => format!(
                "{share} of the CPU time is spent spinning in {place} for a partner that has no core: the {threads} {} \
                 were ready without one for {ready_seconds:.2} s.",
                if *is_mpi { "ranks" } else { "threads" },
            ),
        }
    }

    fn remedy(&self) -> &'static str {
        let language = self.compilation.language;
        match &self.evidence {
            Evidence::Unoptimized if language == Language::Rust => {
                "Build it with `cargo build --release`, or rustc -O."
            }
            Evidence::Unoptimized => "Compile it with -O2 -g. In CMake, that is -DCMAKE_BUILD_TYPE=RelWithDebInfo.",
            Evidence::Division { kind, has_fixed_divisor } => remedy_for_division(*kind, *has_fixed_divisor, language),
            Evidence::Stride(_) if language == Language::Fortran => {
                "Swap the loops, so that the innermost one runs over the first index. For an array of a derived type, \
                 give the component an array of its own."
            }
            Evidence::Stride(_) => {
                "Swap the loops, so that the innermost one runs over the last index. For an array of structs, give the \
                 field an array of its own."
            }
            Evidence::Oversubscribed { is_mpi: true, .. } => "Start no more ranks than there are free cores.",
            Evidence::Oversubscribed { .. } => {
                "Set OMP_WAIT_POLICY=passive, or OMP_NUM_THREADS to the number of free cores. OMP_PLACES or taskset may \
                 also be holding the threads on too few."
            }
        }
    }
}

fn remedy_for_division(kind: DivisionKind, has_fixed_divisor: bool, language: Language) -> &'static str {
    match (kind, language) {
        (DivisionKind::Float, _) if has_fixed_divisor => {
            "Compute 1.0 / divisor before the loop, and multiply by that. The last bit of a result may change."
        }
        (DivisionKind::Float, _) => {
            "Where several results share a divisor, divide once and multiply. Where the same divisors recur, keep a \
             table of their reciprocals."
        }
        (DivisionKind::Integer, Language::Fortran) => {
            "Make the divisor a parameter, or a power of two and use iand(i, n - 1). Wrap a counter with a comparison."
        }
        (DivisionKind::Integer, _) => {
            "Make the divisor a compile-time constant, or a power of two and use i & (n - 1). Wrap a counter with a \
             comparison."
        }
        (DivisionKind::SquareRoot, Language::C | Language::Cpp) => {
            "Compare squares instead, or take the root once outside the loop. With -O3 -fno-math-errno, the compiler \
             may take several roots at once."
        }
        (DivisionKind::SquareRoot, _) => "Compare squares instead, or take the root once outside the loop.",
    }
}
