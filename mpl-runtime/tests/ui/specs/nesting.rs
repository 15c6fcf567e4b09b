//! Every field has an end, and no packet holds itself.

mpl_runtime::mpl! {
    packet Tree { leaf: byte; children: array(leaf) of Tree; }
    packet Open { data: byte[remaining()]; }
    packet After { open: Open; late: byte; }
    packet Trailer { data: byte[remaining() - 4]; crc: uint16; }
    packet Hollow { items: array[remaining()] of Open; }
    packet Either(on: bool) { items: array(2) { classify (on) { true => A(custom Name), false => B } }; }
    packet Short { items: array[until("\r\n")] of byte; }
    packet Greedy { items: array(2) { kind: byte; rest: byte[remaining()]; }; }
}

fn main() {}
