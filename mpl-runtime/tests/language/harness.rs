//! The law checks fail on custom types that are wrong on purpose.

use std::fmt;

use mpl_runtime::{BuildErrorKind, Cause, Custom, ErrorKind, Packet, Reader, Writer, laws, mpl};

const SOUND: u8 = 0;
const DROPS_A_BIT: u8 = 1;
const OVERSTATES_ITS_SIZE: u8 = 2;
const CALLS_A_CUT_MALFORMED: u8 = 3;
const DRIFTS: u8 = 4;
const READS_NOTHING: u8 = 5;
const REFUSES_ALL: u8 = 6;

/// One byte, with the fault `FAULT`.
#[derive(Clone, Copy, Debug, Default)]
struct Faulty<const FAULT: u8>(u8);

impl<const FAULT: u8> Custom<'_> for Faulty<FAULT> {
    type Args = ();
    const MIN_SIZE: usize = if FAULT == OVERSTATES_ITS_SIZE { 2 } else { 1 };
    const CANONICAL: bool = FAULT != DRIFTS;

    fn read(reader: &mut Reader<'_>, (): ()) -> Result<Self, ErrorKind> {
        match FAULT {
            READS_NOTHING => Ok(Self(0)),
            REFUSES_ALL => Err(Cause::Invalid("refused").into()),
            CALLS_A_CUT_MALFORMED => reader.byte().map(Self).map_err(|_| Cause::Overrun.into()),
            _ => reader.byte().map(Self),
        }
    }

    fn write(&self, writer: &mut Writer<'_>, (): ()) -> Result<(), BuildErrorKind> {
        writer.put_bytes(&[match FAULT {
            DROPS_A_BIT => self.0 & 0x7f,
            DRIFTS => self.0.wrapping_add(1),
            _ => self.0,
        }]);
        Ok(())
    }
}

impl<const FAULT: u8> fmt::Display for Faulty<FAULT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

mpl! {
    packet Sound { value: custom Faulty<SOUND>; }
    packet Lossy { value: custom Faulty<DROPS_A_BIT>; }
    packet Boastful { value: custom Faulty<OVERSTATES_ITS_SIZE>; }
    packet Impatient { value: custom Faulty<CALLS_A_CUT_MALFORMED>; }
    packet Drifting { value: custom Faulty<DRIFTS>; }
    packet Endless { values: array[remaining()] of custom Faulty<READS_NOTHING>; }
    packet Unreadable { value: custom Faulty<REFUSES_ALL>; }
    packet Barren { small: byte max(1); large: byte min(small + 256); }
}

lawful!(Sound);

fn violation<P: Packet>() -> String {
    laws::check_cases::<P>(50).unwrap_err().what
}

#[test]
fn a_type_that_loses_a_bit_breaks_law_2_with_the_input_that_shows_it() {
    assert_eq!(laws::check_input::<Lossy>(&[0x7f], ()), Ok(()));
    let violation = laws::check_input::<Lossy>(&[0x81], ()).unwrap_err();
    assert_eq!(violation.to_string(), "Lossy[] breaks law 2: it is rebuilt as 01\ninput: 81");
}

#[test]
fn several_encodings_do_not_excuse_a_changed_value() {
    assert!(violation::<Drifting>().contains("law 2"));
}

#[test]
fn a_wrong_least_size_is_found() {
    assert!(violation::<Boastful>().contains("MIN_SIZE"));
}

#[test]
fn a_type_that_would_stall_a_stream_is_found() {
    assert!(violation::<Impatient>().contains("needs None"));
}

#[test]
fn an_element_that_takes_no_input_ends_its_list_with_an_error() {
    assert_eq!(
        crate::malformed(Endless::parse(&[1])).2,
        Cause::Invalid("an element took no input")
    );
}

#[test]
#[should_panic(expected = "breaks law 2")]
fn check_panics_on_a_violation() {
    laws::check::<Lossy>();
}

#[test]
#[should_panic(expected = "breaks law 2")]
fn the_fuzz_target_panics_on_a_violation() {
    laws::fuzz::<Lossy>(&[0, 0x81]);
}

#[test]
#[should_panic(expected = "no valid Barren")]
fn check_does_not_pass_for_want_of_packets() {
    laws::check::<Barren>();
}

#[test]
fn a_default_value_that_cannot_be_read_breaks_law_1() {
    assert!(violation::<Unreadable>().contains("law 1: its default builder"));
}
