//! The public API.

use gmonr::{ErrorKind, Options, Profile, Unit};

use crate::support::{Folder, in_project};

#[test]
fn a_count_has_its_unit_its_values_and_its_stacks() {
    let folder = Folder::with("cycles");
    let path = folder.write("stacks", "main;parse 30\nmain;solve 70\n").path("stacks");
    let profile = Options::new().stacks(true).open(&[path]).unwrap();
    assert_eq!((&*profile.metric.name, profile.metric.unit, profile.total_value), ("samples", Unit::Count, 100.0));
    let values: Vec<_> = profile.functions.iter().map(|it| (&*it.name, it.self_value, it.inclusive_value)).collect();
    assert_eq!(values, [("solve", 70.0, Some(70.0)), ("parse", 30.0, Some(30.0)), ("main", 0.0, Some(100.0))]);
    let stacks: Vec<_> = profile.stacks.iter().map(|stack| (&stack.functions[..], stack.value)).collect();
    assert_eq!(stacks, [(&[2, 0][..], 70.0), (&[2, 1], 30.0)]);
}

#[test]
fn each_metric_of_a_saved_run_can_be_chosen() {
    let run = [in_project("fixtures/stored/run-v3")];
    let metrics = Profile::open_path(&run[0]).unwrap().metrics;
    assert!(metrics.len() > 1);
    for metric in metrics {
        assert_eq!(Options::new().metric(&metric.name).open(&run).unwrap().metric, metric);
    }
}

#[test]
fn an_error_has_a_kind() {
    let folder = Folder::with("cycles");
    let kind = |options: Options, names: [&str; 2]| options.open(&names.map(|it| folder.path(it))).unwrap_err().kind();
    assert_eq!(kind(Options::new(), ["absent", "gmon.out"]), ErrorKind::NotFound);
    assert_eq!(kind(Options::new(), ["exe", "absent"]), ErrorKind::NotFound);
    assert_eq!(kind(Options::new(), ["gmon.out", "exe"]), ErrorKind::Input);
    assert_eq!(kind(Options::new().metric("peak"), ["exe", "gmon.out"]), ErrorKind::NoSuchMetric);
}
