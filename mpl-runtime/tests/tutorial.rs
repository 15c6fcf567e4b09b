//! The tutorial works as it is written, in a new crate outside the workspace.

use std::fs;
use std::path::Path;
use std::process::Command;

const GUIDE: &str = include_str!("../../docs/mpl.md");

/// The tutorial's code blocks in this language.
fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    let tutorial = GUIDE.split("\n## Reference").next().unwrap_or_default();
    tutorial.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

#[test]
fn each_step_runs_in_a_crate_with_one_dependency() {
    let runtime = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let dependency = blocks("toml").next().unwrap();
    let dependency =
        dependency.replace(r#""../melange/mpl-runtime""#, &format!("'{}'", runtime.display()));
    let manifest = format!("[package]\nname = 'telemetry'\nedition = '2024'\n{dependency}");
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    // The workspace's versions are the ones that are there without a network.
    fs::copy(runtime.join("../Cargo.lock"), root.join("Cargo.lock")).unwrap();
    fs::create_dir(root.join("src")).unwrap();

    let mut printed = Vec::new();
    for program in blocks("rust") {
        fs::write(root.join("src/main.rs"), program).unwrap();
        let output = Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--offline"])
            .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env("CARGO_PROFILE_DEV_INCREMENTAL", "false")
            .current_dir(root)
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && stderr.is_empty(), "{program}\n{stderr}");
        printed.push(String::from_utf8(output.stdout).unwrap());
    }
    assert_eq!(printed.len(), 3);
    assert!(printed[0].contains(r#"sensor: "lab", samples: [21, -3]"#));
    assert!(GUIDE.contains(&format!("// {}", printed[1])), "{}", printed[1]);
}
