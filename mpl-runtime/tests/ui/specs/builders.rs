//! What a builder could not derive.

mpl_runtime::mpl! {
    packet Square { side: byte; data: byte[side * side]; }
    packet Disagrees { length: byte value(sizeof(data) + 1); data: byte[length]; }
    packet OverTag { kind: byte value(1); classify (kind) { 1 => A, 2 => B } }
    packet Unused { length: byte default(4); data: byte[length]; }
    packet Cycle { a: byte value(b); b: byte value(a); }
    packet Takes(size: u8) { data: byte[size]; }
    packet TooLate { total: byte value(sizeof(inner)); inner: Takes(total); }
    packet Overflow { a: uint64 given; data: byte[a * a * a]; }
}

fn main() {}
