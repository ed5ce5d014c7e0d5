//! Imports in `host/src` point one way.
//!
//! A path counts wherever it is written: in a `use`, an expression or a macro. A folder stands for
//! all its files towards the modules beside it, and its `mod.rs` is one more file within it.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use walkdir::WalkDir;

/// A path from the crate's root.
type Module = Vec<String>;
/// For each file or folder, those in the same folder that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn sources() -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let source = |file: &Path| {
        let name = file.strip_prefix(&root).ok()?.to_str()?.strip_suffix(".rs")?;
        let module = name.split('/').filter(|name| !["mod", "lib"].contains(name));
        Some((module.map(String::from).collect(), fs::read_to_string(file).unwrap()))
    };
    files.filter_map(|file| source(&file)).collect()
}

/// Adds each path in `tokens` to `found`, with the module that it is written in. Within the braces
/// of `use a::{b, c}`, the `prefix` is `a`.
fn find_paths(
    tokens: TokenStream,
    scope: &[String],
    prefix: &[String],
    found: &mut Vec<(Module, Module)>,
) {
    let (mut path, mut colons, mut after_mod) = (prefix.to_vec(), 0, false);
    let end_path = |path: &mut Module, found: &mut Vec<_>| {
        let path = std::mem::replace(path, prefix.to_vec());
        if path.len() > prefix.len().max(1) {
            found.push((scope.to_vec(), path));
        }
    };
    for token in tokens {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Punct(punct) if punct.as_char() == '*' && colons == 2 => {
                path.push("*".into())
            }
            TokenTree::Ident(name) => {
                if colons != 2 {
                    after_mod = path == ["mod"];
                    end_path(&mut path, found);
                }
                path.push(name.to_string());
            }
            TokenTree::Group(group) if colons == 2 => {
                find_paths(group.stream(), scope, &path, found);
                path = prefix.to_vec();
            }
            TokenTree::Group(group) if after_mod && group.delimiter() == Delimiter::Brace => {
                find_paths(group.stream(), &[scope, &path].concat(), &[], found);
                after_mod = false;
            }
            TokenTree::Group(group) => {
                end_path(&mut path, found);
                find_paths(group.stream(), scope, &[], found);
            }
            _ => end_path(&mut path, found),
        }
        colons = 0;
    }
    end_path(&mut path, found);
}

/// The path from the crate's root, were it relative to `scope`.
fn absolute(mut scope: Module, path: Module) -> Module {
    for name in path {
        match name.as_str() {
            "crate" => scope.clear(),
            "super" => drop(scope.pop()),
            "self" => {}
            _ => scope.push(name),
        }
    }
    scope
}

fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let mut imports = Imports::new();
    for (from, text) in sources {
        let mut paths = Vec::new();
        find_paths(text.parse().unwrap(), from, &[], &mut paths);
        for (scope, path) in paths {
            let mut to = absolute(scope, path);
            // Through such a name, a file could reach its siblings without this test seeing it.
            assert!(to == *from || !from.starts_with(&to), "{from:?} imports its own folder");
            while !to.is_empty() && !sources.contains_key(&to) {
                to.pop();
            }
            if to != *from {
                let depth = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let name = |module: &Module| match module.get(..=depth) {
                    Some(child) => child.join("/"),
                    None => module.join("/") + "/mod.rs",
                };
                imports.entry(name(from)).or_default().insert(name(&to));
            }
        }
    }
    imports
}

/// The modules that import themselves by way of others.
fn in_circles(imports: &Imports) -> Vec<&str> {
    let reaches_itself = |start: &&String| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = pending.pop() {
            pending.extend(imports.get(module).into_iter().flatten().filter(|it| seen.insert(*it)));
        }
        seen.contains(start)
    };
    imports.keys().filter(reaches_itself).map(String::as_str).collect()
}

#[test]
fn commands_and_study_import_only_measure_which_imports_neither() {
    let imports = imports(&sources());
    let measure = BTreeSet::from(["measure".to_owned()]);
    assert_eq!(imports.get("commands"), Some(&measure));
    assert_eq!(imports.get("study"), Some(&measure));
    assert_eq!(imports.get("measure"), None);
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    assert_eq!(in_circles(&imports(&sources())), [""; 0]);
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for (text, expected) in [
        ("use super::x::X;", &["a/x", "a/y"][..]),
        ("use crate::{a::{x::{self, X}}, c::C};", &["a/x", "a/y"]),
        ("fn f() { println!(\"{}\", super::x::X); }", &["a/x", "a/y"]),
        ("mod tests { use super::super::x::*; }", &["a/x", "a/y"]),
        ("use super::X;", &["a/mod.rs", "a/x", "a/y"]),
        ("use crate::b::B;", &["a", "b"]),
        ("/// [`super::x`]\npub(super) mod tests { use super::*; }", &[]),
    ] {
        let files = [
            ("a", "mod x; mod y; mod z; pub use x::X;"),
            ("a/x", "use super::y::Y;"),
            ("a/y", text),
            ("a/z", ""),
            ("b", "use crate::a::z::Z;"),
            ("c", ""),
        ];
        let sources =
            files.map(|(name, text)| (name.split('/').map(String::from).collect(), text.into()));
        assert_eq!(in_circles(&imports(&sources.into())), expected, "{text}");
    }
}
