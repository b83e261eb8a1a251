//! Threads, processes and ranks, compared and chosen.

use serde_json::Value;

use crate::support::{Folder, RECORDER, assert_close, assert_has, have, in_project, named, number, rows, sum};
use crate::waiting::built;

fn names(document: &Value) -> Vec<&str> {
    rows(&document["rows"]).iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn the_slow_thread_is_named_with_its_function() {
    let Some(folder) = built("gcc -O2 -pg") else { return };
    folder.record("-o saved ./app uneven");
    let threads = folder.json("top --by thread saved");
    assert!(threads["outlier"]["name"].as_str().unwrap().starts_with("slow ("), "{threads:#}");
    assert_eq!(threads["outlier"]["function"], "extra_work");
    let [most, second, least] = [0, 1, 2].map(|row| number(&threads["rows"][row]["self_seconds"]));
    for (key, seconds) in
        [("least_seconds", least), ("mean_seconds", (most + second + least) / 3.0), ("most_seconds", most)]
    {
        assert_close(number(&threads["spread"][key]), seconds, 1e-6);
    }
    assert_close(sum(&threads["rows"], "self_seconds"), number(&threads["total_seconds"]), 1e-6);
    assert_has(&folder.gmonr("top --by thread saved").text(), &["Furthest out is slow (", "most in extra_work"]);

    let functions = folder.json("top --spread thread saved");
    let extra = &named(&functions["rows"], "extra_work")["spread"];
    assert_eq!((&extra["least_seconds"], &extra["most_in"]), (&0.0.into(), &threads["outlier"]["name"]));

    let slow = format!("top --thread {} saved", threads["rows"][0]["tid"]);
    assert_eq!(folder.json(&slow)["total_seconds"], threads["rows"][0]["self_seconds"]);
    let quick = folder.json("top --thread quick saved");
    assert!(!names(&quick).contains(&"extra_work"));
    assert_eq!(named(&quick["rows"], "shared_work")["calls"], 2);
    assert!(folder.json("top --by thread --thread quick saved")["outlier"].is_null());
    assert!(!folder.gmonr("export --format folded --thread quick saved").text().contains("extra_work"));
    folder.gmonr("top --thread nobody saved").assert_fails(2, &["matches no thread", "slow ("]);
}

#[test]
fn ranks_that_were_recorded_apart_are_compared() {
    let Some(folder) = built("gcc -O2 -pg") else { return };
    for (rank, scene) in ["quick", "slow", "quick"].into_iter().enumerate() {
        folder.shell(&format!("PMI_RANK={rank} $GMONR run -o rank{rank} ./app {scene}")).bytes();
    }
    let ranks = folder.json("top --by process rank0 rank1 rank2");
    assert_eq!((&ranks["outlier"]["rank"], &ranks["outlier"]["function"]), (&1.into(), &"extra_work".into()));
    assert_eq!(names(&folder.json("top --by process --process 0 --process 2 rank0 rank1 rank2")).len(), 2);
    assert!(folder.note_codes("top rank0 rank1 rank2").contains(&"uneven-ranks".into()));

    let modules = folder.json("top --by module rank0 rank1 rank2");
    assert_eq!(named(&modules["rows"], "app")["spread"]["most_in"], "rank 1");
    assert_close(sum(&modules["rows"], "self_seconds"), number(&modules["total_seconds"]), 1e-6);
    folder.shell("SLURM_PROCID=0 $GMONR run -o batch sh -c './app quick; ./app quick'").bytes();
    assert_eq!(names(&folder.json("top --by process batch")).len(), 2);
    // The same PID in two folders is two processes.
    folder.record("-o alone ./app quick");
    assert_eq!(names(&folder.json("top --by process alone alone")).len(), 2);
}

#[test]
fn the_slow_rank_of_an_mpi_job_is_named_although_the_others_spin() {
    if !have(&[RECORDER, "mpicc", "mpirun.openmpi"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.shell(&format!("mpicc -O2 -g -pg '{}' -o heat", in_project("docs/examples/heat.c").display())).bytes();
    let mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader -n 4";
    folder.record(&format!("-o job {mpirun} ./heat")).assert_note("uneven-ranks");
    let ranks = folder.json("top --by process job");
    assert_eq!((&ranks["outlier"]["name"], &ranks["outlier"]["function"]), (&"rank 2".into(), &"relax".into()));
    assert_eq!(names(&ranks).len(), 4);
}

#[test]
fn each_file_of_a_folder_is_a_process() {
    let folder = Folder::with("work_tree_pg");
    let script = "mkdir job; for pid in $(seq 1000 1040); do cp gmon.out job/gmon.out.$pid; done
                  $GMONR -s exe gmon.out gmon.out gmon.out; mv gmon.sum job/gmon.out.1007";
    folder.shell(script).bytes();
    let one = folder.json("top exe gmon.out");
    let (seconds, hottest) = (number(&one["total_seconds"]), &one["rows"][0]);

    let processes = folder.json("top --by process exe job");
    assert_eq!((names(&processes).len(), &processes["rows"][0]["pid"]), (41, &1007.into()));
    assert_eq!(processes["outlier"]["function"], hottest["name"]);
    assert_close(number(&processes["outlier"]["others_seconds"]), seconds, 1e-6);

    let spread = &folder.json("top --spread process exe job")["rows"][0]["spread"];
    for (key, times) in [("least_seconds", 1.0), ("mean_seconds", 43.0 / 41.0), ("most_seconds", 3.0)] {
        assert_close(number(&spread[key]), times * number(&hottest["self_seconds"]), 1e-6);
    }
    assert_eq!(folder.json("top --process 1001 exe job")["rows"], one["rows"]);
    assert!(folder.json("top --by process --process 102[0-9] exe job")["outlier"].is_null());
}
