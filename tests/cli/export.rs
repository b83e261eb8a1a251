//! The real readers accept each export, and agree with `gmonr top`.

use bstr::ByteSlice;

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, elf, fixture, have, number};

const HOSTILE: &[u8] = b"</script>;\"\\&\xff";
const HOSTILE_AS_TEXT: &str = "</script>;\"\\&\u{fffd}";

/// Its hottest function and its source have names full of markup.
pub fn hostile() -> Folder {
    let hostile = Folder::with("work_tree_inline_g");
    hostile.write(
        "exe",
        elf::renamed(&elf::renamed(&hostile.read("exe"), "leaf_accumulate", HOSTILE), "worker_heavy", b"operator< 2"),
    );
    std::fs::remove_file(hostile.path("programs")).unwrap();
    hostile
        .write("work_tree.c", fixture("programs/work_tree.c").replace("state =", b"</script><!--<img src=x> \xff ="));
    hostile
}

fn cases() -> [Folder; 4] {
    [Folder::with("cycles"), Folder::with("cpp"), Folder::with("work_tree_inline_g"), hostile()]
}

/// The total samples and the name of the hottest function.
fn according_to_top(folder: &Folder) -> (f64, String) {
    let top = folder.json("top exe");
    (number(&top["total_samples"]), top["rows"][0]["name"].as_str().unwrap().into())
}

#[test]
fn callgrind_annotate_agrees() {
    for folder in cases().iter().filter(|_| have(&["callgrind_annotate"])) {
        let (total, hottest) = according_to_top(folder);
        let text =
            folder.shell("$GMONR export exe -o callgrind.out.1; callgrind_annotate --auto=no callgrind.out.1").text();
        assert_has(text.lines().find(|line| line.contains("PROGRAM TOTALS")).unwrap(), &[&format!("{total} (100.0%)")]);
        assert_has(text.lines().skip_while(|line| !line.contains("file:function")).nth(2).unwrap(), &[&hottest]);
        assert!(!folder.read("callgrind.out.1").contains_str("calls=0"));
    }
}

#[test]
fn pprof_agrees_on_time_and_calls() {
    for folder in cases().iter().filter(|_| have(&["go"])) {
        let (total, hottest) = according_to_top(folder);
        let text = folder.shell("$GMONR export exe -o cpu.pb.gz; go tool pprof -top -unit=ms cpu.pb.gz").text();
        assert_has(&text, &[&format!("of {}ms total", 10.0 * total), "estimated"]);
        assert_has(text.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap(), &[&hottest]);
    }
    if have(&["go"]) {
        let text = Folder::with("work_tree_pg")
            .shell("$GMONR export exe -o cpu.pprof; go tool pprof -top -sample_index=calls cpu.pprof")
            .text();
        assert!(text.lines().any(|line| line.trim().starts_with("22 ") && line.ends_with("leaf_accumulate")), "{text}");
    }
}

fn texts_in(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse_with_options(
        svg,
        roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() },
    )
    .unwrap();
    document.descendants().filter(|node| node.is_text()).map(|node| node.text().unwrap().into()).collect()
}

#[test]
fn graphviz_draws_the_names_and_the_total() {
    for folder in cases().iter().filter(|_| have(&["dot"])) {
        let (total, hottest) = according_to_top(folder);
        let texts = texts_in(&folder.shell("$GMONR export exe -o graph.dot; dot -Tsvg graph.dot").text());
        assert!(texts.contains(&hottest), "{hottest} in {texts:?}");
        assert_has(&texts.concat(), &[&format!("in {total} samples")]);
    }
    let folder = Folder::with("cycles");
    let [usual, pruned] =
        ["", "--node-threshold 99"].map(|option| folder.gmonr(&format!("export exe --format dot {option}")).text());
    assert_has(&usual, &["cycle 1", "peripheries=2", "burn"]);
    assert!(!pruned.contains("burn"));
}

#[test]
fn the_flame_graph_is_valid_and_folded_names_stay_whole() {
    let hostile = hostile();
    let name = HOSTILE_AS_TEXT.replace(';', ",");
    assert_has(&texts_in(&hostile.gmonr("export exe --format svg").text()).concat(), &[&name, "estimated"]);
    let folded = hostile.gmonr("export exe --format folded").text();
    assert_eq!(folded.lines().map(|line| line.split(';').count()).collect::<Vec<_>>(), [3, 3]);
    assert_has(&folded, &[&format!("main;worker_light;{name} ")]);
}

#[test]
fn callers_get_samples_in_proportion_to_their_calls() {
    let folder = Folder::with("work_tree_pg");
    for factor in [1, 700] {
        let profile = Gmon::of("work_tree_pg").scaled(factor);
        let folded = folder.write("gmon.out", profile.bytes()).gmonr("export exe --format folded").text();
        let heavy = folded.lines().find_map(|line| line.strip_prefix("main;worker_heavy;leaf_accumulate ")).unwrap();
        assert_close(heavy.parse::<f64>().unwrap() / profile.samples(), 20.0 / 22.0, 0.03);
    }
}

#[test]
fn a_dense_graph_does_not_blow_up() {
    let (folder, mut profile) = (Folder::with("cycles"), Gmon::of("cycles"));
    let functions = elf::functions(&folder.read("exe"));
    profile.arcs =
        functions.iter().flat_map(|caller| functions.iter().map(|callee| [caller.1 + 1, callee.1, 5])).collect();
    profile.bins.fill(50_000);
    let folded = folder.write("gmon.out", profile.bytes()).gmonr("export exe --format folded").text();
    assert!(folded.lines().count() < 25_000);
    assert_eq!(
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>(),
        profile.samples()
    );
}

#[test]
fn graphviz_accepts_a_huge_name() {
    if have(&["gcc", "dot"]) {
        let name = "a".repeat(20_000);
        let folder = Folder::built("gcc -pg", &format!("void {name}(void) {{}} int main(void) {{ {name}(); }}"));
        let drawing =
            folder.shell("$GMONR export --format dot --node-threshold 0 exe > graph.dot; dot -Tsvg graph.dot");
        assert_has(&drawing.text(), &[&name[..1000], "…"]);
    }
}
