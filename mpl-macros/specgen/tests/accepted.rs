//! Any spec that the compiler accepts compiles without a warning, and obeys the laws.
//!
//! `MPL_SEEDS=0..5000` chooses the seeds whose specs are compiled.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test's helpers fail by panicking")]

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::{env, fs, iter, panic};

use mpl_specgen::{PRELUDE, Spec};

/// The specs in one run of rustc.
const BATCH: usize = 100;

const MAIN: &str = r#"
fn check<P: mpl_runtime::Packet>(seed: u64) -> bool {
    let result = std::panic::catch_unwind(|| mpl_runtime::laws::check_cases::<P>(20));
    if let Ok(Ok(_)) = result {
        return true;
    }
    eprintln!("src/seed_{seed}.rs: {result:?}");
    false
}

fn exit(lawful: &[bool]) {
    std::process::exit(lawful.contains(&false).into())
}
"#;

fn spec_of(seed: u64) -> Spec {
    let mut rng = fastrand::Rng::with_seed(seed);
    mpl_specgen::generate(&iter::repeat_with(|| rng.u8(..)).take(600).collect::<Vec<_>>())
}

fn is_accepted(text: &str) -> bool {
    panic::catch_unwind(|| mpl_compiler::compile(text.parse().unwrap()).is_ok())
        .unwrap_or_else(|_| panic!("the compiler panics on:\n{text}"))
}

fn seeds() -> Range<u64> {
    let range = env::var("MPL_SEEDS").unwrap_or_else(|_| "0..300".into());
    let Some((first, end)) = range.split_once("..") else { panic!("MPL_SEEDS is FIRST..END") };
    first.parse().unwrap()..end.parse().unwrap()
}

/// Builds and runs a crate with a module for each spec. The error is what it printed.
fn run(batch: &[(u64, Spec)]) -> Result<(), String> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let root = scratch.join("generated-specs");
    fs::create_dir_all(root.join("src")).unwrap();
    let write = |path: &str, text: &str| fs::write(root.join(path), text).unwrap();

    let (mut modules, mut checks) = (String::new(), String::new());
    for (seed, Spec { text, packets }) in batch {
        let mut module = format!("use crate::prelude::*;\nmpl_runtime::mpl! {{\n{text}\n}}\n");
        module += "pub fn lawful() -> bool {\n    true";
        for name in packets {
            write!(module, " & crate::check::<{name}>({seed})").unwrap();
        }
        write(&format!("src/seed_{seed}.rs"), &(module + "\n}\n"));
        writeln!(modules, "pub mod seed_{seed};").unwrap();
        write!(checks, "seed_{seed}::lawful(), ").unwrap();
    }
    let lints = "#![deny(warnings)]\n#![allow(dead_code, unused_imports)]\npub mod prelude;";
    write("src/main.rs", &format!("{lints}\n{modules}{MAIN}fn main() {{ exit(&[{checks}]) }}"));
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

#[test]
fn accepted_specs_compile_and_obey_the_laws() {
    let specs = seeds().map(|seed| (seed, spec_of(seed)));
    let accepted: Vec<_> = specs.filter(|(_, spec)| is_accepted(&spec.text)).collect();
    println!("{} specs of {} are accepted", accepted.len(), seeds().count());
    let failures = accepted.chunks(BATCH).filter_map(|batch| run(batch).err());
    assert_eq!(failures.inspect(|failure| eprintln!("{failure}")).count(), 0);
}

#[test]
fn the_generator_writes_both_right_and_wrong_specs() {
    let accepted = (1000..1200).filter(|&seed| is_accepted(&spec_of(seed).text)).count();
    assert!((40..160).contains(&accepted), "{accepted} of 200");
}

#[test]
fn the_compiler_survives_specs_with_a_word_replaced() {
    for seed in seeds() {
        let (text, mut rng) = (spec_of(seed).text, fastrand::Rng::with_seed(seed));
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).collect();
        let words: Vec<_> = words.into_iter().filter(|word| !word.is_empty()).collect();
        for _ in 0..3 {
            let [old, new] = [(); 2].map(|()| rng.choice(&words).unwrap());
            let damaged = text.replacen(old, new, 1);
            if damaged.parse::<proc_macro2::TokenStream>().is_ok() {
                is_accepted(&damaged);
            }
        }
    }
}
