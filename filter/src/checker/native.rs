//! Calling checked code. This is the one module with `unsafe`.

#![expect(unsafe_code, reason = "the checker has shown what the compiler cannot")]

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::MaybeUninit;

use melange_protocols::link::LinkType;
use mmap_rs::{Mmap, MmapOptions};

use super::{Checked, MAX_PACKET, SCRATCH_WORDS};

/// The packet, its length, its length on the wire, zero, and the scratch words.
type Entry = unsafe extern "sysv64" fn(*const u8, u64, u64, u64, *mut u32) -> u32;

/// Where indirect calls are tracked, one must land on this. Elsewhere it does nothing.
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

/// Checked code in executable memory, which any number of threads may run.
#[derive(Debug)]
pub struct Filter {
    entry: Entry,
    link: LinkType,
    _memory: Mmap,
}

impl Checked {
    /// Copies the code to memory of its own, which stops being writable as it becomes executable.
    pub fn load(&self) -> io::Result<Filter> {
        let code = [&ENDBR64, self.code.as_slice()].concat();
        let options = MmapOptions::new(code.len()).map(|it| it.with_address(nearby()));
        let mut memory = options.and_then(MmapOptions::map_mut).map_err(io::Error::other)?;
        memory.copy_from_slice(&code);
        let memory = memory.make_exec().map_err(|(_, error)| io::Error::other(error))?;
        // SAFETY: the mapping is executable, and lives as long as the pointer. `check` has shown
        // that its bytes are a function with this convention.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(memory.as_ptr()) };
        Ok(Filter { entry, link: self.link, _memory: memory })
    }
}

/// A random page below this program's code, as a call to where mappings usually go, terabytes away, takes
/// half as long again. It is only a hint: the kernel chooses another place if this one is taken, or is 0.
fn nearby() -> usize {
    let distance = RandomState::new().hash_one(()) & 0xffff_f000;
    let own = (nearby as *const ()).addr() & !0xfff;
    own.saturating_sub(usize::try_from(distance).unwrap_or_default())
}

impl Filter {
    /// Whether the filter selects `packet`, which had `wire_length` bytes before it was cut.
    #[inline]
    pub fn matches(&self, packet: &[u8], wire_length: usize) -> bool {
        self.run(packet, wire_length, &mut [MaybeUninit::uninit(); SCRATCH_WORDS]) != 0
    }

    /// The filter's result, with the caller's scratch memory. What that held before has no effect.
    #[inline]
    pub fn run(
        &self,
        packet: &[u8],
        wire_length: usize,
        scratch: &mut [MaybeUninit<u32>; SCRATCH_WORDS],
    ) -> u32 {
        let (mut length, mut wire_length) = (packet.len(), wire_length);
        if length | wire_length > MAX_PACKET {
            std::hint::cold_path();
            (length, wire_length) = (length.min(MAX_PACKET), wire_length.min(MAX_PACKET));
        }
        let (length, wire_length) = (length as u64, wire_length as u64);
        // SAFETY: each number is below 2^32, as the checker assumes. The code then reads only
        // `length` bytes of the packet and scratch that it has written, writes only scratch, keeps
        // the registers that the convention preserves, and returns with no trap.
        unsafe {
            (self.entry)(packet.as_ptr(), length, wire_length, 0, scratch.as_mut_ptr().cast())
        }
    }

    /// The link type that its producer says it is for.
    pub fn link(&self) -> LinkType {
        self.link
    }
}
