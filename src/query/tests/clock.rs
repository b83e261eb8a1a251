use crate::formats::saved::{Run, SavedRecording};
use crate::model::capture::Polls;
use crate::query::Clock;

/// Two alike, so that every figure is a mean.
fn clock(wall_seconds: f64, profiled_seconds: f64, recording: SavedRecording) -> Clock {
    let run =
        Run { wall_seconds, user_seconds: 5.0, system_seconds: 3.0, recording: Some(recording), ..Run::default() };
    Clock::new(&[run.clone(), run], 2.0 * profiled_seconds)
}

fn polls(run_queue_seconds: f64, stalled_seconds: f64) -> SavedRecording {
    SavedRecording { polls: Polls { run_queue_seconds, stalled_seconds, ..Polls::default() }, ..Default::default() }
}

#[test]
fn the_wall_time_is_divided_among_its_causes() {
    let it = clock(20.0, 4.0, SavedRecording { counting_seconds: 1.5, other_seconds: 0.5, ..polls(5.0, 6.0) });
    assert_eq!([it.wall_seconds, it.user_seconds, it.system_seconds], [20.0, 5.0, 3.0]);
    assert_eq!([it.profiled_seconds, it.counting_seconds, it.unseen_cpu_seconds], [4.0, 1.5, 2.5]);
    assert_eq!([it.off_cpu_seconds, it.run_queue_seconds, it.waiting_seconds], [12.0, 5.0, 7.0]);
    assert_eq!((it.other_seconds, it.notable_waiting()), (0.5, Some(14.0)));
}

#[test]
fn parallel_work_makes_no_part_negative_and_hides_no_waiting() {
    let it = clock(6.0, 9.0, SavedRecording { other_seconds: 0.5, ..polls(0.0, 2.0) });
    assert_eq!([it.unseen_cpu_seconds, it.other_seconds, it.off_cpu_seconds, it.waiting_seconds], [0.0, 0.0, 0.0, 2.0]);
}

#[test]
fn waiting_is_notable_from_a_tenth_of_the_time_on_unless_it_is_tiny() {
    assert_eq!([0.49, 0.5].map(|stalled| clock(5.0, 8.0, polls(0.0, stalled)).notable_waiting()), [None, Some(1.0)]);
    assert_eq!([0.04, 0.05].map(|seconds| Clock::is_notable(seconds, 0.1)), [false, true]);
}
