//! The files and folders under `src` import each other one way.
//!
//! A file depends on the file that defines what it names, through any re-exports, and a folder on
//! all that its files depend on. Siblings must form no circle. What passes between a parent and its
//! own children does not count, and nor do unit tests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};

/// The names from the crate's root to a module or an item. The first is `lib` or `main`.
type Names = Vec<String>;

#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Names>,
    /// The paths that it imports or spells out.
    uses: Vec<Names>,
}

impl Module {
    fn parse(source: &str) -> Module {
        let mut module = Module::default();
        module.scan(source.parse().unwrap());
        module
    }

    fn scan(&mut self, tokens: TokenStream) {
        let mut tokens = tokens.into_iter().peekable();
        let mut path = Names::new();
        let mut colons = 0;
        while let Some(token) = tokens.next() {
            if is_sign(&token, ':') {
                colons += 1;
                continue;
            }
            let continues_path = colons == 2 && matches!(token, TokenTree::Ident(_));
            colons = 0;
            if !continues_path {
                self.end_path(&mut path);
            }
            match token {
                TokenTree::Ident(word) if word == "mod" => {
                    let name = tokens.next().unwrap().to_string();
                    match tokens.next().unwrap() {
                        TokenTree::Group(_) if name == "tests" => {}
                        TokenTree::Group(body) => self.scan_inline_module(body.stream()),
                        _semicolon => self.children.push(name),
                    }
                }
                TokenTree::Ident(word)
                    if word == "use" && tokens.peek().is_some_and(|next| !is_sign(next, '<')) =>
                {
                    let tree: Vec<_> = tokens
                        .by_ref()
                        .take_while(|token| !is_sign(token, ';'))
                        .collect();
                    for (name, path) in leaves(&tree, &Names::new()) {
                        self.imports.insert(name, path.clone());
                        self.uses.push(path);
                    }
                }
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
        }
        self.end_path(&mut path);
    }

    /// Its `super` is this file.
    fn scan_inline_module(&mut self, body: TokenStream) {
        let mut inner = Module::default();
        inner.scan(body);
        for mut path in inner.uses {
            if path[0] == "super" {
                path[0] = "self".into();
            }
            self.uses.push(path);
        }
    }

    fn end_path(&mut self, path: &mut Names) {
        let path = std::mem::take(path);
        // One that starts with a type adds nothing to the `use` of that type.
        if path.len() > 1 && path[0].starts_with(char::is_lowercase) {
            self.uses.push(path);
        }
    }
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(own) if own.as_char() == sign)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(own) if own == word)
}

/// Each name that a `use` tree brings in, with its path.
fn leaves(tree: &[TokenTree], prefix: &Names) -> Vec<(String, Names)> {
    let mut found = Vec::new();
    for branch in tree
        .split(|token| is_sign(token, ','))
        .filter(|branch| !branch.is_empty())
    {
        let written = branch.iter().take_while(|token| !is_word(token, "as"));
        let names =
            written.filter(|token| matches!(token, TokenTree::Ident(_)) || is_sign(token, '*'));
        let mut path = prefix.clone();
        path.extend(names.map(ToString::to_string));
        match branch.last().unwrap() {
            TokenTree::Group(group) => found.extend(leaves(&Vec::from_iter(group.stream()), &path)),
            last if is_word(last, "self") => {
                found.push((prefix.last().unwrap().clone(), prefix.clone()))
            }
            last => found.push((last.to_string(), path)),
        }
    }
    found
}

/// Each module's file and content.
struct Crate(BTreeMap<Names, (String, Module)>);

impl Crate {
    /// `files` has each file's path under `src`, and its text.
    fn new(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Crate {
        let mut modules = BTreeMap::new();
        for (file, source) in files {
            let file = file.as_ref();
            let parts = file
                .trim_end_matches(".rs")
                .split('/')
                .filter(|&part| part != "mod");
            let mut names: Names = parts.map(str::to_owned).collect();
            match names[0].as_str() {
                "lib" | "main" => {}
                "cli" => names.insert(0, "main".into()),
                _ => names.insert(0, "lib".into()),
            }
            modules.insert(names, (file.to_owned(), Module::parse(source.as_ref())));
        }
        Crate(modules)
    }

    /// The module that `path` leads to from the module `from`, and whether it names an item there.
    /// `None` for a path into another crate. A function may have the name of a module, which
    /// `wants_module` tells apart.
    fn resolve(&self, from: &Names, path: &[String], wants_module: bool) -> Option<(Names, bool)> {
        let mut at = from.clone();
        for (place, name) in path.iter().enumerate() {
            let module = &self.0[&at].1;
            let wants_module = wants_module || place + 1 < path.len();
            // `use anyhow::anyhow` must not be followed for ever.
            let is_own = |import: &&Names| import[0] != *name || module.children.contains(name);
            let import = module.imports.get(name).filter(is_own);
            match name.as_str() {
                "crate" => at.truncate(1),
                "super" => drop(at.pop()),
                "self" => {}
                _ if module.children.contains(name) && (wants_module || import.is_none()) => {
                    at.push(name.clone())
                }
                _ => match import {
                    Some(import) => match self.resolve(&at, import, wants_module)? {
                        (module, false) => at = module,
                        item => return Some(item),
                    },
                    None => {
                        return (place > 0 && !module.imports.contains_key(name))
                            .then_some((at, true));
                    }
                },
            }
        }
        Some((at, false))
    }

    /// For each module, the siblings that it or a module inside it depends on, each with one file
    /// that does so.
    fn dependencies(&self) -> BTreeMap<Names, BTreeMap<Names, &str>> {
        let mut dependencies: BTreeMap<_, _> = self
            .0
            .keys()
            .map(|names| (names.clone(), BTreeMap::new()))
            .collect();
        for (names, (file, module)) in &self.0 {
            let resolved = module
                .uses
                .iter()
                .filter_map(|path| self.resolve(names, path, false));
            for (other, _) in resolved.filter(|(_, is_item)| *is_item) {
                // The two paths part at a pair of siblings, unless one module is inside the other.
                let Some(depth) = names
                    .iter()
                    .zip(&other)
                    .position(|(own, other)| own != other)
                else {
                    continue;
                };
                let siblings = dependencies.get_mut(&names[..=depth]).unwrap();
                siblings.insert(other[..=depth].to_vec(), file.as_str());
            }
        }
        dependencies
    }

    /// The shortest circle that starts at each module and passes only modules that sort after it.
    fn circles(&self) -> Vec<String> {
        let dependencies = self.dependencies();
        let mut circles = Vec::new();
        for first in dependencies.keys() {
            let mut routes = VecDeque::from([(first, Vec::new())]);
            let mut reached = BTreeSet::new();
            'search: while let Some((last, steps)) = routes.pop_front() {
                for (next, file) in &dependencies[last] {
                    let mut steps = steps.clone();
                    steps.push(format!("{file} uses {}", next[1..].join("::")));
                    if next == first {
                        circles.push(steps.join(", "));
                        break 'search;
                    }
                    if next > first && reached.insert(next) {
                        routes.push_back((next, steps));
                    }
                }
            }
        }
        circles
    }
}

#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path
                .strip_prefix(&root)
                .unwrap()
                .to_str()
                .unwrap()
                .replace('\\', "/");
            files.push((name, std::fs::read_to_string(&path).unwrap()));
        }
    }
    let sources = Crate::new(&files);
    let in_library = |name: &str| vec!["lib".to_owned(), name.to_owned()];
    assert!(sources.dependencies()[&in_library("tag")].contains_key(&in_library("corpus")));
    let circles = sources.circles();
    assert!(
        circles.is_empty(),
        "move what these share into a file below them:\n{}",
        circles.join("\n")
    );
}

#[test]
fn circles_are_found_however_they_are_written() {
    let circles = |parent: &str, one: &str, two: &str| {
        let parent = format!(
            "mod one; mod two; pub use one::{{One, one}}; pub(crate) use self::two::Two; {parent}"
        );
        let files = [
            ("lib.rs", "mod a;"),
            ("a/mod.rs", &parent),
            ("a/one.rs", one),
            ("a/two.rs", two),
        ];
        Crate::new(&files).circles()
    };
    for two in [
        "use super::One;",
        "use crate::a::{one::{self, One as Other}};",
        "use super::one::*;",
        "mod inner { use super::super::One; }",
        "fn two() { crate::a::one() }",
        "use crate::a::{self}; struct Two { field: a::One }",
    ] {
        assert_eq!(
            circles("", "use super::Two;", two),
            ["a/one.rs uses a::two, a/two.rs uses a::one"],
            "{two}"
        );
    }
    for two in [
        "// use super::One;",
        "const A: &str = \"super::One\";",
        "mod tests { use crate::a::One; }",
    ] {
        assert_eq!(
            circles("", "use super::{Shared, Two};", two),
            [""; 0],
            "{two}"
        );
    }
    assert_eq!(
        circles("fn a() { one::b() }", "use super::Shared;", ""),
        [""; 0]
    );
}

#[test]
fn folders_form_a_circle_even_where_their_files_do_not() {
    let files = [
        ("lib.rs", "mod a; mod b;"),
        ("a/mod.rs", "mod high; mod low; pub use low::Low;"),
        ("a/high.rs", "use crate::b::Middle;"),
        ("a/low.rs", ""),
        ("b.rs", "use crate::a::Low;"),
    ];
    assert_eq!(
        Crate::new(&files).circles(),
        ["a/high.rs uses b, b.rs uses a"]
    );
}
