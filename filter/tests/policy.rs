//! Code that breaks each rule of the policy is refused, whatever proof comes with it.

#![cfg(test)]
#![cfg(feature = "producer")]

use melange_filter::checker::Breach::{
    self, Backward, Bounds, Division, End, Instruction, Invariant, Length, Proof, Read, Register,
    Stale, Target, Unreachable, Write,
};
use melange_filter::checker::file::{
    CitedBuilder, ClaimBuilder, FilterFileBuilder, InvariantBuilder, StepBuilder,
};
use melange_filter::{LinkType, Names, Program, Refusal, check, prove};
use mpl_runtime::Build;

fn bytes(code: &str) -> Vec<u8> {
    hex::decode(code.replace(' ', "")).unwrap()
}

/// A file with these claims, each `(at, left, constant, right)`, and these facts for each step.
fn file(code: &str, claims: &[(u32, u8, i64, u8)], steps: &[&[u16]]) -> Vec<u8> {
    let claim: Vec<_> = claims
        .iter()
        .map(|&(_, left, constant, right)| [ClaimBuilder { left, right, constant }])
        .collect();
    let invariants: Vec<_> = claims
        .iter()
        .zip(&claim)
        .map(|(&(at, ..), claims)| InvariantBuilder { at, claims, ..Default::default() })
        .collect();
    let cited: Vec<Vec<_>> = steps
        .iter()
        .map(|facts| facts.iter().map(|&fact| CitedBuilder { fact, times: 1 }).collect())
        .collect();
    let steps: Vec<_> =
        cited.iter().map(|citations| StepBuilder { citations, ..Default::default() }).collect();
    FilterFileBuilder {
        code: &bytes(code),
        invariants: &invariants,
        steps: &steps,
        ..Default::default()
    }
    .to_bytes()
    .unwrap()
}

fn breach(file: &[u8]) -> Option<Breach> {
    check(file).err().map(|refusal| {
        if let Refusal::Unsafe(_, breach) = refusal { breach } else { panic!("{refusal}") }
    })
}

/// A fault, its rule, code that has it, and a safe twin, which shows that nothing else is wrong.
/// `31c0 c3` is `xor eax, eax; ret`. `83fe04 72NN` jumps if the packet has under 4 bytes.
#[rustfmt::skip]
const FAULTS: &[(&str, Breach, &str, &str)] = &[
    ("a read with no test", Bounds, "0fb607 c3", "31c0 83fe01 7203 0fb607 c3"),
    ("a read one byte too far", Bounds, "31c0 83fe04 7203 8b4701 c3", "31c0 83fe05 7203 8b4701 c3"),
    ("a test of the wire's length", Bounds, "31c0 83fa04 7202 8b07 c3", "31c0 83fe04 7202 8b07 c3"),
    ("a test the wrong way", Bounds, "31c0 83fe04 7702 8b07 c3", "31c0 83fe04 7602 8b07 c3"),
    ("a test that one path skips", Bounds, "31c0 83fa00 7405 83fe04 7202 8b07 c3", "31c0 83fa00 7407 83fe04 7202 8b07 c3"),
    ("an index that changes after its test", Bounds, "31c0 39f2 7307 83c201 0fb60417 c3", "31c0 83c201 39f2 7304 0fb60417 c3"),
    ("a sum that wraps", Bounds, "89d0 83c004 39f0 7703 8b0417 c3", "83e27f 89d0 83c004 39f0 7703 8b0417 c3"),
    ("a difference that wraps", Bounds, "89f0 83e804 39c2 7703 8b0417 c3", "89f0 83f804 720a 83e804 39c2 7703 8b0417 c3"),
    ("a shift's result taken as small", Bounds, "31c0 83fe3d 720a 83e20f c1e203 0fb60417 c3", "31c0 83fe3d 720a 83e20f c1e202 0fb60417 c3"),
    ("a read before the packet", Read, "31c0 83fe08 7203 8b47ff c3", "31c0 83fe08 7203 8b4701 c3"),
    ("a scaled index", Instruction, "31c0 39f2 7304 0fb60457 c3", "31c0 39f2 7304 0fb60417 c3"),
    ("a read of the stack", Read, "8b0424 c3", "418908 418b00 c3"),
    ("a read at the code's own address", Read, "8b0500000000 c3", "418908 418b8000000000 c3"),
    ("a read through a number", Read, "8b02 c3", "8bc2 c3"),
    ("a read past scratch", Read, "418b4040 c3", "4189483c 418b403c c3"),
    ("a write to the packet", Write, "31c0 83fe04 7202 8907 c3", "31c0 83fe04 7202 8b07 c3"),
    ("a write past scratch", Write, "31c0 41894040 c3", "31c0 4189403c c3"),
    ("a write before scratch", Write, "31c0 418940fc c3", "31c0 41894004 c3"),
    ("a write across two words", Write, "31c0 4189403e c3", "31c0 41894038 c3"),
    ("a write to scratch by an index", Write, "31c0 41890410 c3", "31c0 418900 c3"),
    ("a write to the return address", Write, "31c0 890424 c3", "31c0 c3"),
    ("a loop", Backward, "31c0 ebfc", "31c0 eb00 c3"),
    ("a jump to itself", Backward, "31c0 39c0 74fe c3", "31c0 39c0 7400 c3"),
    ("a jump into an instruction", Target, "39c9 7401 b80f05c300 c3", "39c9 7400 b80f05c300 c3"),
    ("a jump past the end", Target, "31c0 39c0 7401 c3", "31c0 39c0 7400 c3"),
    ("no return", End, "31c0", "31c0 c3"),
    ("no code", End, "", "31c0 c3"),
    ("code that nothing reaches", Unreachable, "31c0 c3 c3", "31c0 c3"),
    ("a division by zero", Division, "89d0 31d2 f7f6 c3", "89d0 31d2 83fe00 7402 f7f6 c3"),
    ("a quotient too large", Division, "31c0 83fe00 7402 f7f6 c3", "31c0 39f2 7302 f7f6 c3"),
    ("the packet's address as a result", Register, "89f8 c3", "89f0 c3"),
    ("the address of scratch as a result", Register, "4489c0 c3", "89c8 c3"),
    ("the stack's address in a test", Register, "31c0 39e0 c3", "31c0 39f0 c3"),
    ("a stale result", Stale, "c3", "89d0 c3"),
    ("a stale register", Stale, "4489d8 c3", "4189d3 4489d8 c3"),
    ("a register that one path sets", Stale, "39f2 7402 31c0 c3", "31c0 39f2 7402 31c0 c3"),
    ("the top of a stale register", Stale, "39f2 0f94c0 c3", "31c0 39f2 0f94c0 c3"),
    ("stale scratch", Stale, "418908 418b4004 c3", "41894804 418b4004 c3"),
    ("the caller's flags", Stale, "89d0 7400 c3", "89d0 85c0 7400 c3"),
    ("flags after a join", Stale, "31c0 39f2 7400 7400 c3", "31c0 39f2 7402 7400 c3"),
    ("a changed length", Length, "be00100000 8b07 c3", "ba00100000 31c0 c3"),
    ("a changed packet pointer", Register, "31ff 31c0 c3", "31d2 31c0 c3"),
    ("the caller's rbx", Register, "31db 31c0 c3", "4531db 31c0 c3"),
    ("the caller's rbp", Register, "bd00000000 31c0 c3", "41b900000000 31c0 c3"),
    ("the caller's r12", Register, "4531e4 31c0 c3", "4531d2 31c0 c3"),
    ("the stack pointer", Register, "83c408 31c0 c3", "83c208 31c0 c3"),
];

#[test]
fn each_rule_has_a_filter_that_breaks_it() {
    for &(what, rule, bad, good) in FAULTS {
        let proved = |code| prove(&bytes(code), LinkType::ETHERNET);
        assert!(
            matches!(proved(bad), Err(Refusal::Unsafe(_, found)) if found == rule),
            "{what}: {:?}",
            proved(bad)
        );
        assert_eq!(proved(good).map(|file| breach(&file)), Ok(None), "{what}");
        // No other proof helps either.
        for facts in 0..64u16 {
            let step: Vec<_> = (0..6).filter(|fact| facts >> fact & 1 == 1).collect();
            assert!(
                (0..3).all(|steps| breach(&file(bad, &[], &vec![&step[..]; steps])).is_some()),
                "{what}"
            );
        }
    }
}

#[test]
fn instructions_outside_the_subset_are_refused() {
    // syscall, int3, ud2, call, an indirect jump, push, pop, ret 8, std, rdtsc, 64 bits, 16 bits, a
    // 16-bit jump, a segment, a signed jump, adc, idiv, two prefixes, and a cut immediate.
    for code in [
        "0f05",
        "cc",
        "0f0b",
        "e800000000",
        "ffe0",
        "50",
        "58",
        "c20800",
        "fd",
        "0f31",
        "4801d0",
        "6601d0",
        "66e90000",
        "648b07",
        "39f27c00",
        "11d0",
        "f7fe",
        "414101d0",
        "b800",
    ] {
        assert_eq!(
            breach(&file(&format!("31c0 {code} c3"), &[], &[])),
            Some(Instruction),
            "{code}"
        );
    }
}

#[test]
fn an_invariant_must_hold_on_every_way_to_it() {
    // Both ways to the read at 12 have tested for 4 bytes.
    let code = "31c0 83fe04 7207 83fa00 7400 8b07 c3";
    let with = |constant, steps: &[&[u16]]| breach(&file(code, &[(12, 15, constant, 6)], steps));
    assert_eq!(with(4, &[&[2], &[2], &[0]]), None);
    assert_eq!(with(5, &[&[2], &[2], &[0]]), Some(Invariant));
    assert_eq!(with(4, &[&[2], &[], &[0]]), Some(Invariant));
    assert_eq!(with(3, &[&[2], &[2], &[0]]), Some(Bounds));
    assert_eq!(with(4, &[&[2], &[2], &[9]]), Some(Proof));
    assert_eq!(
        (with(4, &[&[2], &[2]]), with(4, &[&[2], &[2], &[0], &[]])),
        (Some(Proof), Some(Proof))
    );
    assert_eq!(breach(&file("8b07 c3", &[(0, 15, 4, 6)], &[&[], &[0]])), Some(Invariant));
    assert_eq!(breach(&file("31c0 c3 8b07 c3", &[(3, 15, 4, 6)], &[&[0]])), Some(Unreachable));
    assert_eq!(breach(&file("31c0 c3", &[(1, 15, 0, 6)], &[&[]])), Some(Target));
    assert_eq!(breach(&file("31c0 c3", &[(2, 15, 0, 7)], &[&[]])), Some(Register));
    assert_eq!(breach(&file("31c0 c3", &[(2, 15, 0, 6), (0, 15, 0, 6)], &[&[], &[]])), Some(Proof));
}

#[test]
fn what_holds_where_a_jump_is_taken_does_not_hold_after_it() {
    // The jump knows that the packet has 4 bytes, as its fact 2. The read is on the other way.
    assert_eq!(breach(&file("31c0 83fe04 7302 8b07 c3", &[], &[&[2]])), Some(Bounds));
}

#[test]
fn a_file_that_is_cut_or_of_another_version_is_refused() {
    let mut file = Program::compile("tcp port 80", LinkType::ETHERNET, Names::None)
        .unwrap()
        .certify()
        .unwrap();
    assert!(check(&file).is_ok() && (0..file.len()).all(|size| check(&file[..size]).is_err()));
    file[4] = 2;
    assert_eq!(check(&file).unwrap_err(), Refusal::Version(2, 1));
    assert_eq!(check(b"tcp port 80").unwrap_err(), Refusal::NotAFilter);
    assert_eq!(
        check(&self::file(&"31c0".repeat(600_000), &[], &[])).unwrap_err(),
        Refusal::TooLarge
    );
    mpl_runtime::laws::check::<melange_filter::checker::file::FilterFile>();
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn loaded_code_is_not_writable() {
    let executable = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let anonymous = maps
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter(|words| words.len() == 5);
        anonymous
            .map(|words| words[1].to_owned())
            .filter(|rights| rights.contains('x'))
            .collect::<Vec<_>>()
    };
    assert!(executable().is_empty());
    let _filter = check(&file("31c0 c3", &[], &[])).unwrap().load().unwrap();
    assert_eq!(executable(), ["r-xp"]);
}
