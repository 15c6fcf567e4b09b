//! Checksums and pseudo-headers.

mpl_runtime::mpl! {
    packet Syntax { a: uint16 checksum(internet); b: byte[remaining()] pseudo(); }
    packet Wide { sum: uint32 checksum(internet, ..); }
    packet Backwards { a: byte; b: byte; sum: uint16 checksum(internet, b..a); }
    packet InArm { kind: byte; classify (kind) { 1 => One { sum: uint16 checksum(internet, ..); } } }
    packet Used { sum: uint16 checksum(internet, ..); copy: uint16 value(sum); }
    packet Mutual { a: uint16 checksum(internet, ..); b: uint16 checksum(internet, ..); }
    packet Families { src: byte[4]; dst: byte[16]; payload: byte[remaining()] pseudo(src, dst); }
    packet Two { src: byte[4]; a: byte[prefix(byte)] pseudo(src, src); b: byte[remaining()] pseudo(src, src); }
}

fn main() {}
