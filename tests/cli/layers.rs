//! The source reads in one direction: a folder imports only those before it, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;

use crate::support::in_project;

const FOLDERS: [&str; 12] =
    ["support", "model", "arch", "formats", "symbols", "replay", "record", "load", "query", "report", "gprof", "cli"];
/// It is a crate of its own.
const RUNTIME: &str = "record::runtime";

/// One file, without its comments and tests.
#[derive(Default)]
struct Module {
    /// Each name that it imports, with the path as it is written and whether it is passed on.
    imports: BTreeMap<String, (String, bool)>,
    code: String,
}

/// By path, as in `query::times`.
struct Source(BTreeMap<String, Module>);

fn joined(module: &str, name: &str) -> String {
    if module.is_empty() { name.into() } else { format!("{module}::{name}") }
}

/// `a::{b, c::{d, e}}` as three paths.
fn leaves(tree: &str) -> Vec<String> {
    let Some(close) = tree.find('}') else { return tree.split(',').map(|leaf| leaf.trim().into()).collect() };
    let open = tree[..close].rfind('{').unwrap();
    let start = tree[..open].rfind(['{', ',']).map_or(0, |at| at + 1);
    let inner = tree[open + 1..close].split(',').map(str::trim).filter(|leaf| !leaf.is_empty());
    let spelled_out: Vec<_> = inner.map(|leaf| format!("{}{leaf}", tree[start..open].trim())).collect();
    leaves(&format!("{}{}{}", &tree[..start], spelled_out.join(","), &tree[close + 1..]))
}

impl Module {
    fn read(file: &Path) -> Self {
        let text = fs::read_to_string(file).unwrap();
        let tests = Regex::new(r"(?ms)^#\[cfg\(test\)\]\n(mod|impl)[^;\n]*\{$.*?^\}").unwrap();
        let text = Regex::new("//.*").unwrap().replace_all(&tests.replace_all(&text, ""), "").into_owned();
        let statement = Regex::new(r"(?m)^\s*(pub\S* )?use ([^;]*);").unwrap();
        let mut module = Self { code: statement.replace_all(&text, "").into(), ..Self::default() };
        for found in statement.captures_iter(&text) {
            for leaf in leaves(&found[2]) {
                let leaf = leaf.replace("::self", "");
                let name = leaf.rsplit([':', ' ']).next().unwrap().to_owned();
                module.imports.insert(name, (leaf.split(' ').next().unwrap().into(), found.get(1).is_some()));
            }
        }
        module
    }
}

impl Source {
    fn add_folder(&mut self, folder: &Path, module: &str) {
        for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            match file.file_stem().unwrap().to_str().unwrap() {
                "tests" => {}
                name if file.is_dir() => self.add_folder(&file, &joined(module, name)),
                _ if file.extension().is_none_or(|extension| extension != "rs") => {}
                "mod" | "lib" => _ = self.0.insert(module.into(), Module::read(&file)),
                name => _ = self.0.insert(joined(module, name), Module::read(&file)),
            }
        }
    }

    /// The module that defines what `path` names in `from`, and whether that is an item rather than the module itself.
    fn resolve(&self, from: &str, path: &str) -> Option<(String, bool)> {
        let mut module = from.to_owned();
        for (at, name) in path.split("::").enumerate() {
            let import = self.0.get(&module)?.imports.get(name).filter(|(path, _)| path != name);
            module = match (name, import) {
                ("crate", _) => if from.starts_with(RUNTIME) { RUNTIME } else { "" }.into(),
                // These lie outside its folder, and use nothing within it.
                ("arch" | "fingerprint" | "layout" | "stack_hash", _) if module == RUNTIME => return None,
                ("super", _) => module.rsplit_once("::").map_or("", |(parent, _)| parent).into(),
                _ if self.0.contains_key(&joined(&module, name)) => joined(&module, name),
                (_, Some((path, _))) if !path.starts_with(&format!("{name}::")) => match self.resolve(&module, path)? {
                    (inner, false) => inner,
                    item => return Some(item),
                },
                _ => return (at > 0).then_some((module, true)),
            };
        }
        Some((module, false))
    }

    /// Passing a name on is no use of it.
    fn used_by(&self, name: &str) -> BTreeSet<String> {
        let Module { imports, code } = &self.0[name];
        let words = Regex::new(r"\w+(::\w+)*").unwrap();
        let in_code = words.find_iter(code).map(|word| word.as_str());
        let in_code = in_code.filter(|&word| word.contains("::") || imports.contains_key(word));
        let imported = imports.values().filter(|(_, is_passed_on)| !is_passed_on).map(|(path, _)| path.as_str());
        let items = in_code.chain(imported).filter_map(|path| self.resolve(name, path));
        items.filter(|(module, is_item)| *is_item && module != name).map(|(module, _)| module).collect()
    }
}

fn uses() -> BTreeMap<String, BTreeSet<String>> {
    let mut source = Source(BTreeMap::new());
    source.add_folder(&in_project("src"), "");
    let uses: BTreeMap<_, _> = source.0.keys().map(|name| (name.clone(), source.used_by(name))).collect();
    assert!(uses["report::top"].contains("query::ranking"), "imports are no longer recognised");
    uses
}

#[test]
fn a_folder_imports_only_those_before_it() {
    let rank = |module: &str| match module.split("::").next().unwrap() {
        "" | "main" => FOLDERS.len(),
        folder => FOLDERS.iter().position(|&known| known == folder).unwrap_or_else(|| panic!("{folder} has no place")),
    };
    let mut wrong = Vec::new();
    for (user, used) in uses() {
        wrong.extend(used.iter().filter(|used| rank(used) > rank(&user)).map(|used| format!("{user} uses {used}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let uses = uses();
    let leads_to = |start: &String, goal: &String| {
        let (mut pending, mut seen) = (vec![start], BTreeSet::new());
        while let Some(module) = pending.pop() {
            pending.extend(uses[module].iter().filter(|&used| seen.insert(used)));
        }
        seen.contains(goal)
    };
    let mut in_circles = Vec::new();
    for (user, used) in &uses {
        in_circles.extend(used.iter().filter(|used| leads_to(used, user)).map(|used| format!("{user} uses {used}")));
    }
    assert!(in_circles.is_empty(), "{in_circles:#?}");
}
