//! Each rule of the language reports its mistake on the right token, with a hint.
//!
//! After a change to a message, `TRYBUILD=overwrite` writes the expected output anew.

#[test]
fn mistakes_are_reported_on_their_tokens() {
    trybuild::TestCases::new().compile_fail("tests/ui/specs/*.rs");
}
