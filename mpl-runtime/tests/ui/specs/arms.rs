//! The arms of a `classify`.

mpl_runtime::mpl! {
    packet Syntax {
        kind: byte;
        classify (kind) {
            1 => { a: byte; }
            2..5 => Open {}
            6 -> Arrow {}
        }
    }
    packet Literal { classify ("a") { "a" => A } }
    packet Empty { kind: byte; classify (kind) {} }
    packet Patterns {
        kind: byte;
        other: byte;
        classify (kind) {
            other => Variable,
            9..=3 => Backwards,
            256 => Large,
            10..=20 => Range,
            15 => Inside,
            _ => Rest,
            30 => Late,
        }
    }
}

fn main() {}
