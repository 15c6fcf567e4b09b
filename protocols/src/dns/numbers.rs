//! The numbers of a message's header.

use mpl_runtime::mpl;

mpl! {
    /// What a message is for.
    pub variant Opcode: bit[4] {
        0 => Query,
        1 => InverseQuery,
        2 => Status,
        4 => Notify,
        5 => Update,
    }

    /// The low four bits of a response code. EDNS holds the rest.
    pub variant Rcode: bit[4] {
        0 => NoError,
        1 => FormErr,
        2 => ServFail,
        3 => NxDomain,
        4 => NotImp,
        5 => Refused,
        6 => YxDomain,
        7 => YxRrset,
        8 => NxRrset,
        9 => NotAuth,
        10 => NotZone,
    }
}
