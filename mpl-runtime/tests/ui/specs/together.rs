//! Mistakes of syntax, of meaning and of layout come out of one run.

mpl_runtime::mpl! {
    packet Header {
        version: bit[4] const(16);
        length: u16;
        flags: bit[3];
        id: uint16
        data: byte[lenght];
    }
    packet Body {
        size: byte;
        data: byte[size / 2];
    }
}

fn main() {}
