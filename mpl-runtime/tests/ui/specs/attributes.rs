//! Where attributes apply, and what they take.

mpl_runtime::mpl! {
    packet Misapplied {
        a: byte[2] min(1);
        b: uint128 const(1);
        c: label default(1);
        d: byte[2] value(1);
        e: bool variant { 0 => No };
        f: int16 checksum(internet, ..);
        g: bit[8] order(little);
        h: label when(true);
        i: array(2) of byte lazy;
        j: uint16 pseudo(route);
        k: byte[2] hex;
        l: bit[4] align(32);
        m: bit[4];
    }
    packet Conflicts {
        a: byte const(1) default(2);
        b: byte min(1) min(2);
        c: byte min(5) max(4);
        d: byte max(256);
        e: byte default(d);
    }
    packet Aligned {
        a: byte align(12);
    }
    packet NoRoom {
        words: byte;
        numbers: array[words * 4 - 1] of byte align(32);
    }
}

fn main() {}
