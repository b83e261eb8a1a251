//! Ada names, which GNAT writes in lower case with `__` for each dot, and with capitals for what it adds.

use nom::branch::alt;
use nom::bytes::complete::{is_a, tag, take_while1};
use nom::character::complete::{digit1, one_of, satisfy};
use nom::combinator::{all_consuming, opt, recognize, value};
use nom::multi::{many0, separated_list1};
use nom::sequence::{preceded, terminated};
use nom::{IResult, Parser};

const OPERATORS: [(&str, &str); 19] = [
    ("Oabs", "\"abs\""),
    ("Oand", "\"and\""),
    ("Omod", "\"mod\""),
    ("Onot", "\"not\""),
    ("Oor", "\"or\""),
    ("Orem", "\"rem\""),
    ("Oxor", "\"xor\""),
    ("Oeq", "\"=\""),
    ("One", "\"/=\""),
    ("Olt", "\"<\""),
    ("Ole", "\"<=\""),
    ("Ogt", "\">\""),
    ("Oge", "\">=\""),
    ("Oadd", "\"+\""),
    ("Osubtract", "\"-\""),
    ("Oconcat", "\"&\""),
    ("Omultiply", "\"*\""),
    ("Odivide", "\"/\""),
    ("Oexpon", "\"**\""),
];

/// Subprograms that the compiler writes for a type, a package, a task or a protected object.
const GENERATED: [(&str, &str); 14] = [
    ("SR", "'Read"),
    ("SW", "'Write"),
    ("SI", "'Input"),
    ("SO", "'Output"),
    ("DF", ".Finalize"),
    ("DA", ".Adjust"),
    ("___elabb", "'Elab_Body"),
    ("___elabs", "'Elab_Spec"),
    ("___size", "'Size"),
    ("___alignment", "'Alignment"),
    ("___assign", ".\":=\""),
    ("TKB", ""),
    ("P", ""),
    ("N", ""),
];

/// As GNU tools do, puts what is not an Ada name in angle brackets, which is Ada's way to quote a link name.
pub(super) fn full(symbol: &str) -> String {
    let symbol = symbol.strip_prefix("_ada_").unwrap_or(symbol);
    match all_consuming(name).parse(symbol) {
        Ok((_, name)) if !symbol.starts_with('O') => name,
        _ => format!("<{symbol}>"),
    }
}

fn name(input: &str) -> IResult<&str, String> {
    let dot = (opt(tag("TK")), tag("__"));
    let part = terminated(alt((identifier, translated(&OPERATORS))), opt(nesting));
    let entry = value("", (tag("_"), one_of("BE"), digit1, tag("s")));
    let overload = (tag("__"), separated_list1(tag("_"), digit1), opt(nesting));
    let homonym = (tag("."), digit1);
    (separated_list1(dot, part), opt(alt((translated(&GENERATED), entry))), opt(overload), opt(homonym))
        .map(|(parts, generated, ..)| parts.join(".") + generated.unwrap_or_default())
        .parse(input)
}

fn identifier(input: &str) -> IResult<&str, &str> {
    let word = || take_while1(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit());
    satisfy(|c| c.is_ascii_lowercase()).parse(input)?;
    recognize((word(), many0(preceded(tag("_"), word())))).parse(input)
}

/// Marks a name that is declared in a package's body.
fn nesting(input: &str) -> IResult<&str, ()> {
    value((), (tag("X"), opt(is_a("bn")))).parse(input)
}

fn translated(table: &[(&'static str, &'static str)]) -> impl Fn(&str) -> IResult<&str, &str> {
    move |input| match table.iter().find_map(|(code, text)| Some((input.strip_prefix(code)?, *text))) {
        Some(found) => Ok(found),
        None => nom::combinator::fail().parse(input),
    }
}
