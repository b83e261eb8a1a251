//! Verdicts on runs that were not paired. The simulations measure the rates.

use super::support::*;

/// Each function has 4,000 samples and 1,000 calls, times its factors.
fn program(time: [f64; 3], calls: [f64; 3]) -> Builder {
    let mut builder = recorded("main");
    for (index, name) in ["parse", "solve", "print"].into_iter().enumerate() {
        builder = builder.samples(name, 4000.0 * time[index]).calls("main", name, (1000.0 * calls[index]) as u64);
    }
    builder
}

fn confirmed(time: [f64; 3], calls: [f64; 3], method: Method) -> Vec<String> {
    compare(program([1.0; 3], [1.0; 3]), program(time, calls), method, |comparison| {
        let rows = comparison.rows.iter().chain([&comparison.total]);
        rows.filter(|row| row.is_significant).map(|row| comparison.name_of(row.ids)).collect()
    })
}

#[test]
fn a_common_factor_counts_only_beyond_the_allowance() {
    let all = ["parse", "solve", "print", "total"];
    assert_eq!(confirmed([1.3; 3], [1.0; 3], DRIFTING), NONE);
    assert_eq!(confirmed([0.75; 3], [1.0; 3], DRIFTING), NONE);
    assert_eq!(confirmed([1.3; 3], [1.0; 3], METHOD), all);
    assert_eq!(confirmed([1.6; 3], [1.0; 3], DRIFTING), all);
    assert!(compare(program([1.0; 3], [1.0; 3]), program([1.3; 3], [1.0; 3]), DRIFTING, |it| it.total.may_be_drift()));
}

#[test]
fn a_function_is_judged_against_the_rest_and_against_a_steady_machine() {
    assert_eq!(confirmed([1.2, 1.0, 1.0], [1.0; 3], DRIFTING), ["parse"]);
    assert_eq!(confirmed([1.25, 0.8, 0.8], [1.0; 3], DRIFTING), ["parse"]);
    assert_eq!(confirmed([1.0, 0.8, 0.8], [1.0; 3], DRIFTING), NONE);
    // The two that doubled say nothing of the machine, which may have been faster.
    assert_eq!(confirmed([0.85, 2.0, 2.0], [1.0; 3], DRIFTING), ["solve", "print", "total"]);
}

#[test]
fn counts_corroborate_a_change_of_their_own_size_and_direction() {
    assert_eq!(confirmed([1.2; 3], [1.2; 3], DRIFTING), ["parse", "solve", "print", "total"]);
    assert_eq!(confirmed([1.2; 3], [1.01; 3], DRIFTING), NONE);
    assert_eq!(confirmed([1.2; 3], [0.8; 3], DRIFTING), NONE);
    assert_eq!(confirmed([1.0; 3], [1.2; 3], DRIFTING), NONE);
}

#[test]
fn one_pair_cancels_drift_only_if_it_ran_together() {
    let count = |pairing| confirmed([1.3; 3], [1.0; 3], Method { pairing, ..DRIFTING }).len();
    assert_eq!([Pairing::InTurn, Pairing::Together].map(count), [0, 4]);
}
