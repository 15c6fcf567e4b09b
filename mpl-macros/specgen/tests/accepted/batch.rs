//! A crate with a module for each spec, which rustc builds in one run.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use mpl_specgen::{PRELUDE, Spec};

/// Builds and runs the checks of these specs. The error is what that printed.
pub(crate) fn run(specs: &[(u64, Spec)]) -> Result<(), String> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let root = scratch.join("generated-specs");
    fs::create_dir_all(root.join("src")).unwrap();
    let write = |path: &str, text: &str| fs::write(root.join(path), text).unwrap();

    let mut main = String::from("#![deny(warnings)]\n#![allow(dead_code, unused_imports)]\n");
    let mut checks = String::new();
    for (seed, spec) in specs {
        write(&format!("src/seed_{seed}.rs"), &module(spec));
        writeln!(main, "pub mod seed_{seed};").unwrap();
        write!(checks, "({seed}, seed_{seed}::check), ").unwrap();
    }
    writeln!(main, "mod harness;\npub mod prelude;\nfn main() {{ harness::run(&[{checks}]) }}")
        .unwrap();
    write("src/main.rs", &main);
    write("src/harness.rs", include_str!("harness.rs.in"));
    write("src/prelude.rs", PRELUDE);
    write("Cargo.lock", &fs::read_to_string(workspace.join("Cargo.lock")).unwrap());
    let manifest = format!(
        "[package]\nname = 'generated-specs'\nedition = '2024'\n[workspace]\n\
         [dependencies]\nmpl-runtime.path = '{}'\n\
         [profile.dev]\ndebug = false\nincremental = false\n",
        workspace.join("mpl-runtime").display()
    );
    write("Cargo.toml", &manifest);

    let output = Command::new(env!("CARGO"))
        .args(["run", "--quiet", "--offline", "--message-format=short"])
        .env("CARGO_TARGET_DIR", scratch.join("outside"))
        .current_dir(&root)
        .output()
        .unwrap();
    if output.status.success() {
        return Ok(());
    }
    Err(format!("in {}:\n{}", root.display(), String::from_utf8_lossy(&output.stderr)))
}

/// The spec, and a function that checks the laws on each packet and tries each of its edits.
fn module(Spec { text, packets }: &Spec) -> String {
    let code = mpl_compiler::compile(text.parse().unwrap()).unwrap().to_string();
    let mut module =
        format!("use crate::prelude::*;\nmpl_runtime::mpl! {{\n{text}\n}}\npub fn check() {{\n");
    for name in packets {
        writeln!(module, "    if crate::harness::lawful::<{name}>() {{").unwrap();
        let editor = format!("{}Editor", name.trim_start_matches("r#"));
        for method in methods(&code, &editor) {
            let Some(edit) = edit(method) else { continue };
            let parse =
                format!("(mut a, b) = ({editor}::parse(a).unwrap(), {editor}::parse(b).unwrap())");
            let edit = format!("|a, b| {{ let {parse}; let _ = &b; {edit} }}");
            writeln!(module, "        crate::harness::edits::<{name}>({method:?}, {edit});")
                .unwrap();
        }
        module += "    }\n";
    }
    module + "}\n"
}

/// The public methods of an editor in `code`; none if its packet has parameters.
fn methods<'c>(code: &'c str, editor: &str) -> Vec<&'c str> {
    let (_, items) = code.split_once(&format!("struct {editor} <")).unwrap();
    let (items, _) = items.split_once("pub fn into_bytes").unwrap();
    if !items.contains("args : () ,") {
        return Vec::new();
    }
    let changers = items.split("pub fn ").filter_map(|item| item.split_once(" (& mut self"));
    changers.filter_map(|(signature, _)| signature.split(' ').next()).collect()
}

/// A call of `method` on the editor `a`, with a value from the editor `b` if it needs one.
fn edit(method: &str) -> Option<String> {
    let option = "::core::option::Option";
    match method.split_once('_') {
        Some(("set" | "retag", field)) => Some(format!(
            "if let {option}::Some(value) = ::core::convert::Into::into((&b).r#{field}()) {{ let _ = a.{method}(value); }}"
        )),
        Some(("fill", _)) => None,
        Some(("edit", _)) => Some(format!("a.{method}(|bytes| bytes.fill(0x5a));")),
        _ => method.ends_with("_mut").then(|| {
            format!("{option}::<&mut [u8]>::from(a.{method}()).unwrap_or_default().fill(0x5a);")
        }),
    }
}
