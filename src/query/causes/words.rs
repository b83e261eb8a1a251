//! Each cause as a note: what was seen, and the remedy in the program's language. It promises no gain, since
//! processors differ.

use super::cause::{Cause, DivisionKind, Evidence, IoFault};
use crate::model::compilation::Language;
use crate::model::note::{Note, duration, percent};
use crate::model::profile::Profile;
use crate::support::text::counted;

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
            Evidence::Subnormals => "the use of subnormal numbers",
            Evidence::FalseSharing { .. } => "the false sharing",
            Evidence::SmallIo { .. } => "the I/O",
            Evidence::SmallRegions { .. } => "the parallel region",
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
            Evidence::Subnormals => format!(
                "{share} of all CPU samples found {place} computing with subnormal numbers, which lie very near zero. \
                 Many processors take tens of times as long over those. The share is not the gain to expect."
            ),
            Evidence::FalseSharing { variable } => format!(
                "{share} of the time goes to an access in {place}, where threads write to different parts of one cache \
                 line {}, and so keep taking it from each other.",
                variable.as_ref().map_or("on the heap or a stack".into(), |name| format!("in {name}")),
            ),
            Evidence::SmallIo { fault, file, .. } => {
                let file = file.as_deref().map_or("files", |file| if file == "pipe" { "a pipe" } else { file });
                let deed = match fault {
                    IoFault::SmallReads { bytes } => format!("reads {file} in pieces of {}", counted(bytes, "byte")),
                    IoFault::SmallWrites { bytes } => {
                        format!("writes to {file} in pieces of {}", counted(bytes, "byte"))
                    }
                    IoFault::Rereading { times } => format!("reads {file} about {times:.0} times over"),
                    IoFault::Reopening => format!("opens {file} again and again"),
                };
                format!("{share} of the time goes to system calls from {place}, which {deed}.")
            }
            Evidence::SmallRegions { count, mean_seconds, others } => format!(
                "{share} of the CPU time goes to entering and leaving the OpenMP region in {place}{}, which is more than \
                 the work takes. It is entered {count} times, for {} on average.",
                if *others > 0 { format!(" and {} like it", counted(others, "other")) } else { String::new() },
                duration(*mean_seconds),
            ),
            Evidence::Oversubscribed { threads, ready_seconds, is_mpi } => format!(
                "{share} of the CPU time is spent spinning in {place} for a partner that has no core: the {threads} {} \
                 were ready without one for {}.",
                if *is_mpi { "ranks" } else { "threads" },
                duration(*ready_seconds),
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
            Evidence::Subnormals => remedy_for_subnormals(language),
            Evidence::FalseSharing { .. } if language == Language::Fortran => {
                "Let each thread add to a private variable, as with reduction(+:total), or keep their elements 64 bytes apart."
            }
            Evidence::FalseSharing { .. } if language == Language::Rust => {
                "Let each thread work on a local variable and store it once, or give each a #[repr(align(64))] struct."
            }
            Evidence::FalseSharing { .. } => {
                "Let each thread work on a local variable and store it once, or give each a struct with alignas(64)."
            }
            Evidence::SmallIo { fault, through, .. } => remedy_for_io(*fault, through, language),
            Evidence::SmallRegions { .. } => {
                "Make an outer loop parallel instead. Where the work is this small, remove the directive or give it an if \
                 clause."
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

fn remedy_for_subnormals(language: Language) -> &'static str {
    match language {
        Language::Fortran => {
            "Flush them to zero with `call ieee_set_underflow_mode(gradual=.false.)` from ieee_arithmetic, or scale the data."
        }
        Language::Rust => "Set values to zero once they are negligible, or scale the data.",
        Language::C | Language::Cpp => {
            "Link with -ffast-math, which makes the processor flush them to zero and so can change results. Or set \
             values to zero once they are negligible, or scale the data."
        }
    }
}

/// `through` are the library's functions that made the system call, from the outermost inwards.
fn remedy_for_io(fault: IoFault, through: &[String], language: Language) -> &'static str {
    let passes = |part: &str| through.iter().any(|name| name.contains(part));
    match (fault, language) {
        (IoFault::Rereading { .. }, _) => "Read it once, and keep what is needed in memory.",
        (IoFault::Reopening, _) => "Open it once, outside the loop.",
        (IoFault::SmallWrites { .. }, _) if passes("close") => "Keep the file open, so that its buffer can fill.",
        (_, Language::Rust) => "Wrap the file in a BufReader or a BufWriter, and do not flush it in the loop.",
        (_, Language::Fortran) => "Do not flush or reposition the unit in the loop, and transfer whole arrays at once.",
        (IoFault::SmallReads { .. }, _) => {
            "Read through a buffer, as fread and getc do unless setvbuf has turned it off, or read large blocks."
        }
        (_, Language::Cpp) if passes("endl") || passes("ostream::flush") => {
            "Write '\\n' in place of std::endl, and do not flush in the loop."
        }
        _ if passes("fflush") => "Do not call fflush in the loop.",
        _ if passes("_IO_") || passes("printf") || passes("put") || passes("fwrite") => {
            "Give the stream a full buffer with setvbuf(file, NULL, _IOFBF, 65536), and do not flush it in the loop."
        }
        _ => "Write through a buffer, as fwrite and fprintf do, or gather large blocks.",
    }
}
