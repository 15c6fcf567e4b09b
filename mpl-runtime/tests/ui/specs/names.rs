//! Names that would collide, in the spec or in its code.

mpl_runtime::mpl! {
    variant Kind: byte { 1 => FooBar, 2 => FOO_BAR }
    packet Twice { a: byte; }
    packet Twice { a: byte; }
    packet Frame { a: byte; }
    packet FrameBuilder { a: byte; }
    packet lower { a: byte; }
    packet Fields { a: byte; a: byte; Upper: byte; parse: byte; ttl: byte; set_ttl: byte; }
    packet Arms { kind: byte; classify (kind) { 1 => Same, 2 => Same } }
    packet Padding {
        kind: byte;
        classify (kind) { 1 => A { x: byte align(32); } 2 => B { x_padding: byte const(0); } }
    }
}

fn main() {}
